from .estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
from .estimators.classifiers import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from .estimators.metric_learner import MetricLearner as MetricLearner
from .estimators.neighbors import KNeighborsTransformer as KNeighborsTransformer
from .estimators.neighbors import NearestNeighbors as NearestNeighbors
from .estimators.neighbors import RadiusNeighborsTransformer as RadiusNeighborsTransformer
from .estimators.neighbors import kneighbors_graph as kneighbors_graph
from .estimators.neighbors import radius_neighbors_graph as radius_neighbors_graph
from .estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
from .estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from .estimators.selection import KNeighborsClassifierCV as KNeighborsClassifierCV
from .estimators.selection import KNeighborsRegressorCV as KNeighborsRegressorCV
from .plots.decision_surface import DecisionSurfaceDisplay as DecisionSurfaceDisplay
from .plots.error_curve import ErrorCurveDisplay as ErrorCurveDisplay
from .saving import load as load
from .saving import save as save
from .search.index import Index as Index

__version__: str
