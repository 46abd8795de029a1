from .estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
from .estimators.classifiers import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from .estimators.distance_outliers import KNNOutlierDetector as KNNOutlierDetector
from .estimators.imputer import KNNImputer as KNNImputer
from .estimators.local_outliers import LocalOutlierFactor as LocalOutlierFactor
from .estimators.metric_learner import MetricLearner as MetricLearner
from .estimators.neighbors import KNeighborsTransformer as KNeighborsTransformer
from .estimators.neighbors import NearestNeighbors as NearestNeighbors
from .estimators.neighbors import RadiusNeighborsTransformer as RadiusNeighborsTransformer
from .estimators.neighbors import kneighbors_graph as kneighbors_graph
from .estimators.neighbors import radius_neighbors_graph as radius_neighbors_graph
from .estimators.oversampling import ADASYN as ADASYN
from .estimators.oversampling import SMOTE as SMOTE
from .estimators.recommender import KNNRecommender as KNNRecommender
from .estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
from .estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from .estimators.selection import KNeighborsClassifierCV as KNeighborsClassifierCV
from .estimators.selection import KNeighborsRegressorCV as KNeighborsRegressorCV
from .estimators.undersampling import CondensedNearestNeighbour as CondensedNearestNeighbour
from .estimators.undersampling import EditedNearestNeighbours as EditedNearestNeighbours
from .estimators.undersampling import TomekLinks as TomekLinks
from .plots.decision_surface import DecisionSurfaceDisplay as DecisionSurfaceDisplay
from .plots.error_curve import ErrorCurveDisplay as ErrorCurveDisplay
from .saving import load as load
from .saving import save as save
from .search.index import Index as Index

__version__: str
