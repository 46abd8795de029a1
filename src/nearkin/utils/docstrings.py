"""Text that many docstrings share, and the decorator that puts it in.

A line that holds only ``%(name)s`` stands for the text of that name, at the line's own indentation.
A text may hold such lines itself.
"""

import re
from inspect import cleandoc
from textwrap import indent

_PLACEHOLDER = re.compile(r"^( *)%\((\w+)\)s$", re.MULTILINE)

_SEARCH = {
    "metric_choices": """
        - For numbers: "minkowski" (or "p"), "euclidean" (or "l2"), "manhattan" (or "cityblock"
          or "l1"), "chebyshev" (or "infinity"), "sqeuclidean", "seuclidean", "mahalanobis",
          "cosine", "correlation", "canberra" and "braycurtis".
        - For the largest dot product: "inner_product", which is minus that product.
        - For latitude and longitude, in radians: "haversine".
        - For booleans, where any value but 0 is true: "jaccard", "dice", "rogerstanimoto" (or
          "sokalmichener"), "russellrao", "sokalsneath" and "yule".
        - For categories, or strings of equal length: "hamming".
        - For time series, of any lengths and with one channel or several: "dtw".
        - For strings of any lengths: "levenshtein".
        - With missing values: "nan_euclidean" for numbers, and "gower" for a mixture of
          numbers, dates and categories.
        - "precomputed": `X` holds the distances between the rows, and a query holds its
          distances to them.
        - A function ``metric(query, row)`` of two float64 arrays, which returns their distance.
          One that Numba has compiled runs on all cores.""",
    "metric": """
        metric : str or callable, default="minkowski"
            The distance between two rows. The default, with ``p=2``, is Euclidean distance.

            %(metric_choices)s""",
    "p": """
        p : float, default=2
            The exponent of "minkowski", above 0: 1 gives Manhattan distance, 2 Euclidean and
            infinity Chebyshev. Other metrics ignore it.""",
    "metric_params": """
        metric_params : dict, default=None
            The metric's other parameters. "minkowski", "euclidean", "manhattan" and "chebyshev"
            take feature weights `w`. "seuclidean" takes variances `V`, "mahalanobis" a covariance
            matrix `V` or its inverse `VI`, and "gower" the features' `ranges`; these are estimated
            from the rows if not given. "dtw" takes a `window`, in steps or as a share below 1. A
            function gets the entries as further arguments.""",
    "algorithm": """
        algorithm : {"auto", "brute", "kd_tree", "ball_tree", "ivf", "lsh"}, default="auto"
            How to search.

            - "auto": exactly, or by "ivf" if `recall` is below 1 and that is quicker.
            - "brute", "kd_tree", "ball_tree": exactly. All exact searches give the same answer,
              so the fastest engine is used whichever of these you name.
            - "ivf": approximately, in the k-means clusters nearest to the query. It takes dense
              rows, with a Minkowski metric or one that reduces to it, such as cosine.
            - "lsh": approximately, by hashing. It takes dense rows, with Euclidean distance and
              its relatives, cosine or Hamming.

            "ivf" and "lsh" need a `recall` below 1.""",
    "leaf_size": """
        leaf_size : int, default=30
            Not used. It is accepted so that code written for scikit-learn runs unchanged.""",
    "allowed": """
        allowed : array-like, default=None
            The rows that may be found: a list of ids or keys, or a boolean for each id given out
            so far. Listed rows that are not in the index are passed over, and a mask allows none
            of the rows that were added after it was made. None allows all.""",
    "recall": """
        recall : float, default=1.0
            The share of the true neighbours to find, on average: above 0 and at most 1. Below 1,
            a search for the k nearest may be approximate. A search within a radius is always exact,
            and the distances returned are always the true ones.""",
    "n_jobs": """
        n_jobs : int, default=None
            The number of threads. None means every core that the process may use, up to
            `OMP_NUM_THREADS` if that is set. -1 means all cores, -2 all but one, and so on.""",
    "device": """
        device : {"cpu", "cuda", "cuda:N"}, default="cpu"
            Where to search: on the processor, on a GPU, or on GPU number N. The answer is the
            same. A GPU needs the `gpu` extra.""",
    "search_parameters": """
        %(metric)s
        %(p)s
        %(metric_params)s
        %(algorithm)s
        %(leaf_size)s
        %(recall)s
        %(n_jobs)s
        %(device)s""",
    "graph_mode": """
        mode : {"connectivity", "distance"}, default="connectivity"
            What the graph stores for each neighbour: a 1, or its distance.""",
    "include_self": """
        include_self : bool or "auto", default=False
            Whether each row is its own first neighbour. "auto" means True for
            ``mode="connectivity"`` and False for ``mode="distance"``.""",
}

_RULES = {
    "weights_choices": """
        - "uniform": 1.
        - "distance", or a power such as "distance^2": 1 / d, to that power. Neighbours at
          distance 0 share the whole vote.
        - "similarity", or a power such as "similarity^4": max(0, 1 − d), to that power. It is for
          the metrics "cosine", "correlation" and "jaccard".
        - "rank": the number of neighbours, less the number that are strictly nearer.
        - "exponential", "gaussian", "triangular", "epanechnikov", "biweight", "triweight",
          "tricube" or "cosine": that kernel of d over the (k + 1)-th distance, or the radius.
        - A function that takes a matrix of distances and returns weights of the same shape.""",
    "weights": """
        weights : str or callable, default="uniform"
            The vote of a neighbour at distance d. If all of a query's are 0, they count alike.

            %(weights_choices)s""",
    "include_ties": """
        include_ties : bool, default=False
            Whether every row tied at the k-th distance votes, so that the order of the training
            rows cannot matter. If False, the tied rows with the lowest numbers vote.""",
    "class_weight_choices": """
        None leaves the votes as they are. "balanced" divides each class's votes by its share of
        the training rows, so that a rare class can win. A dict from label to weight multiplies
        them.""",
    "class_weight": """
        class_weight : "balanced" or dict, default=None
            %(class_weight_choices)s""",
    "class_rules": """
        tie_break : {"first", "nearest"}, default="first"
            Which class wins a tied vote: the first in `classes_`, or the one with the nearest row.
        alert_class : label, default=None
            A class, such as fraud, to predict exactly when at least `alert_count` neighbours have
            it. Otherwise the other classes vote. It does not change `predict_proba`.
        alert_count : int, default=1
            The number of neighbours of `alert_class` that it takes to predict that class.""",
    "aggregate_choices": """
        How the neighbours' targets make a prediction: their weighted "mean", their weighted
        "median", or with "linear" the value at the query of a weighted ridge regression on the
        neighbours. "linear" needs numeric features with no missing values.""",
    "aggregate": """
        aggregate : {"mean", "median", "linear"}, default="mean"
            %(aggregate_choices)s""",
}

_ARGUMENTS = {
    "X_fit": """
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The training rows. With ``metric="precomputed"``, the distances between them, of shape
            (n_samples, n_samples).""",
    "X_query": """
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features) or None
            The queries. None makes each training row a query, left out of its own neighbours.""",
    "X_query_or_none": """
        X : {array-like, sparse matrix, data frame} of shape (n_queries, n_features), default=None
            The queries. None makes each training row a query, left out of its own neighbours.""",
    "y_ignored": """
        y : None, default=None
            Not used. It is accepted so that the estimator fits into a pipeline.""",
    "y_fit": """
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The rows' targets: labels for a classifier, and numbers for a regressor.""",
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. A row of weight 0 is no neighbour. None means 1 for all.""",
    "score_parameters": """
        %(X_query)s
        y : array-like of shape (n_queries,) or (n_queries, n_outputs)
            The true targets.
        sample_weight : array-like of shape (n_queries,), default=None
            How much each query counts in the score. None means that all count alike.""",
    "coverage": """
        coverage : float, default=0.9
            How often the answer should hold the truth, above 0 and below 1. That applies to new
            rows from the same source as the training rows.""",
    "q": """
        q : float or array-like of shape (n_quantiles,)
            The level or levels, from 0 to 1. The median is at 0.5.""",
}

_RESULTS = {
    "self": """
        self : object
            This estimator.""",
    "graph": """
        graph : CSR matrix of shape (n_queries, n_samples)
            Row i lists the neighbours of query i, nearest first, in the columns of their training
            row numbers. A distance of 0 is stored too.""",
    "own_graph": """
        graph : CSR matrix of shape (n_samples, n_samples)
            Row i lists the neighbours of row i, nearest first. A distance of 0 is stored too.""",
    "probabilities": """
        probabilities : ndarray of shape (n_queries, n_classes), or a list of n_outputs of them
            Each class's share of the vote, in the order of `classes_`.""",
    "sets": """
        sets : bool ndarray of shape (n_queries, n_classes), or a list of n_outputs of them
            True for each class that stays in, in the order of `classes_`. A set can be empty.""",
    "quantiles": """
        quantiles : ndarray of shape (n_queries, n_quantiles) or (n_queries, n_outputs, n_quantiles)
            The quantiles. If `q` is a single number, the last axis is left out.""",
    "intervals": """
        intervals : ndarray of shape (n_queries, 2) or (n_queries, n_outputs, 2)
            The lower and the upper end of each interval.""",
    "explanation": """
        explanation : data frame
            One row for each query and neighbour, with the columns `query` (from 0), `rank` (from
            1), `neighbor` (the training row's number), `distance`, `label`, `share` (of the vote)
            and `prediction`. With several outputs there is a row for each, and a column `output`.
            It is a pandas frame if `X` is one, and otherwise a polars frame.""",
}

_ATTRIBUTES = {
    "feature_attributes": """
        n_features_in_ : int
            The number of features seen in `fit`.
        feature_names_in_ : ndarray of shape (n_features,)
            Their names. It exists only if `X` was a data frame whose column names are strings.""",
    "measured_recall_": """
        measured_recall_ : float
            The last search's recall, as measured on a sample of your queries; 1 if it was
            exact.""",
    "search_attributes": """
        effective_metric_ : str or callable
            The metric in use. Without feature weights, "minkowski" with a `p` of 1, 2 or infinity
            appears as "manhattan", "euclidean" or "chebyshev".
        effective_metric_params_ : dict
            The metric's parameters, the estimated ones included.
        n_samples_fit_ : int
            The number of training rows.
        %(feature_attributes)s
        %(measured_recall_)s
        plan_ : str
            The engines that the last search used, and where they ran.""",
    "classes_": """
        classes_ : ndarray of shape (n_classes,), or a list of n_outputs of them
            The labels, sorted.""",
    "outputs_2d_": """
        outputs_2d_ : bool
            Whether `y` had more than one output.""",
}

_CROSS_VALIDATION = {
    "cv_parameters": """
        n_neighbors : int or list of int, default=None
            The values of k to try. None means every k up to 25 and then growing steps up to
            2 √n_samples (from 30 to 500, and at most half the rows), refined round the best. For
            two classes, those are all odd.
        weights : str, callable or list, default="uniform"
            The vote of a neighbour at distance d, or a list of them to try.

            %(weights_choices)s
        metric : str, callable or list, default="minkowski"
            The distance between two rows, or a list of them to try. The default, with ``p=2``, is
            Euclidean distance.

            %(metric_choices)s
        preprocessor : transformer or list, default=None
            A step such as `StandardScaler` or `MetricLearner`, or a list of them to try, in which
            None stands for no step. It is fitted inside each fold.
        sampler : sampler or list, default=None
            An object with `fit_resample`, such as `SMOTE`, or a list of them to try, in which None
            stands for no sampler. It resamples each fold's training rows, after the preprocessor.
        cv : int, splitter or iterable of (train, test) indices, default=None
            The folds, or their number. None means leave-one-out (with `groups`, one group at a
            time), scored once over all the predictions. It means five folds instead if there is a
            preprocessor or a sampler, or if votes are balanced and one group holds over a tenth of
            a class.
        select : {"best", "one_se", "elbow"}, default="best"
            How to choose k. "best" takes the highest score, and among equals the largest k.
            "one_se" takes the largest k within one standard error of that score. "elbow" takes the
            k after which the score gains little.""",
    "cv_search_parameters": """
        %(include_ties)s
        %(p)s
        metric_params : dict or list of dicts, default=None
            The metric's other parameters, or several sets to choose among. For "dtw",
            ``{"window": "auto"}`` takes the window under which each training row's nearest other
            one is right most often.
        %(recall)s
        %(n_jobs)s
        %(device)s""",
    "cv_attributes": """
        best_estimator_ : estimator
            The chosen model, fitted on all the rows. If a preprocessor was chosen, it is a
            `Pipeline` of the steps "preprocessor" and "model".
        best_params_ : dict
            The chosen `n_neighbors`, and the chosen value of each parameter that was a list.
        best_score_ : float
            The chosen candidate's mean validation score. As the best of many tries it is a little
            high, so judge the model on other rows.
        best_index_ : int
            The chosen candidate's place in `cv_results_`.
        baseline_score_ : float
            The score of guessing the commonest class or the mean, on the same folds.
        cv_results_ : dict of sequences of length n_candidates
            The keys are "params", "param_<name>", "split<i>_test_score", "mean_test_score",
            "std_test_score" and "rank_test_score", and the same with "train" but for the rank.
            Training scores count a row as its own neighbour, and use up to 2,000 rows of a fold.
        curve_indices_ : ndarray of shape (n_k,)
            The places in `cv_results_` of the chosen candidate and of those that differ from it
            only in k, by rising k.
        n_splits_ : int
            The number of folds; 1 for leave-one-out, which is scored once.
        scorer_ : callable
            The scorer that `score` uses.
        %(feature_attributes)s
        %(measured_recall_)s""",
}

_RESAMPLING = {
    "over_sampling_strategy": """
        sampling_strategy : str, float, dict or callable, default="auto"
            Which classes get new rows, and how many.

            - "minority" (the smallest class), "not minority", "not majority" (all but the largest)
              or "all": those classes grow to the size of the largest. "auto" is "not majority".
            - A number above 0 and at most 1, for two classes: the size that the smaller is to
              have, as a share of the larger.
            - A dict from label to the number of rows that the class is to have in the end.
            - A function that takes `y` and returns one of these.""",
    "under_sampling_strategy": """
        sampling_strategy : str, list or callable, default="auto"
            Which classes may lose rows.

            - "majority" (the largest class), "not majority", "not minority" (all but the smallest)
              or "all". "auto" is "not minority".
            - A list of labels.
            - A function that takes `y` and returns one of these.""",
    "random_state": """
        random_state : int, RandomState or None, default=None
            Seeds the random choices. Give an int to get the same rows every time.""",
    "over_sampling_attributes": """
        parents_ : ndarray of shape (n_new_samples, 2)
            The numbers of the two rows that each new row lies between.
        steps_ : ndarray of shape (n_new_samples,)
            How far each new row is from its first parent towards its second, from 0 to 1.
        sampling_strategy_ : dict
            For each class that was to grow, the number of rows added.
        %(feature_attributes)s""",
    "under_sampling_attributes": """
        sample_indices_ : ndarray of shape (n_kept_samples,)
            The numbers of the rows kept, in the order in which they come back.
        sampling_strategy_ : dict
            Its keys are the classes that could lose rows. Each value is the size of the smallest
            class, not the number of rows kept.
        %(feature_attributes)s""",
    "resample_parameters": """
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows, with no missing values or dates. A data frame may have categories.
        y : array-like of shape (n_samples,)
            Their labels, of at least two classes.""",
}

_TREES = {
    "tree": """
        Its `kernel_density` and its nodes, such as `get_arrays` gives, are scikit-learn's own.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, which are copied.
        leaf_size : int, default=40
            It shapes only scikit-learn's nodes.
        metric : str, callable or DistanceMetric, default="minkowski"
            Any metric of numbers that `Index` takes.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights in `kernel_density`.
        **kwargs : dict
            The metric's parameters, such as `p`.

        Attributes
        ----------
        data : ndarray of shape (n_samples, n_features)
            The rows, as read-only float64.
        valid_metrics : list of str
            The metrics for which scikit-learn has nodes.""",
    "spatial_tree": """
        Parameters
        ----------
        data : array-like of shape (n, m)
            The points.
        leafsize : int, optional
            This, `compact_nodes` and `balanced_tree` shape only SciPy's nodes, in `tree`.
        compact_nodes : bool, default=True
            See `leafsize`.
        copy_data : bool, default=False
            Ignored: the points are always copied.
        balanced_tree : bool, default=True
            See `leafsize`.
        boxsize : float or array-like of shape (m,), default=None
            The sides of a periodic box that holds the points. A side of 0 is not periodic.

        Attributes
        ----------
        data : ndarray of shape (n, m)
            The points, as float64. They must not be changed.
        n : int
            The number of points.
        m : int
            Their dimension.
        mins : ndarray of shape (m,)
            The least value on each axis.
        maxes : ndarray of shape (m,)
            The greatest.
        tree : object
            The root of SciPy's own tree, built if you ask for this, `size` or `indices`.""",
    "eps_and_p": """
        p : float, default=2.0
            The Minkowski norm, from 1 to infinity.
        eps : float, default=0.0
            Ignored: answers are exact.""",
    "workers": """
        workers : int, default=1
            The number of threads, but 1 and -1 both mean all the cores.""",
    "other_tree": """
        other : KDTree or cKDTree
            The other tree, which may be SciPy's.""",
}

_TEXTS = _SEARCH | _RULES | _ARGUMENTS | _RESULTS | _ATTRIBUTES | _CROSS_VALIDATION | _RESAMPLING
_TEXTS |= _TREES


def _filled(text: str) -> str:
    return _PLACEHOLDER.sub(lambda line: indent(_filled(cleandoc(_TEXTS[line[2]])), line[1]), text)


def fill_docstring[Documented](documented: Documented) -> Documented:
    """Fill the placeholders in the docstring of a class or function, and return that same object.

    On a function it must be the innermost decorator, so that wrappers copy the whole text.
    """
    if documented.__doc__:  # `python -OO` drops docstrings.
        documented.__doc__ = _filled(documented.__doc__)
    return documented
