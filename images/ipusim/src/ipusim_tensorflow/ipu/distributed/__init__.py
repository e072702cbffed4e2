"""Training over the instances of poprun."""

from ipusim_tensorflow.refusals import other_names as _other_names
from popdist import getInstanceIndex as rank
from popdist import getLocalInstanceIndex as local_rank
from popdist import getNumInstances as size
from popdist import init

from . import popdist_strategy

__all__ = ["init", "local_rank", "popdist_strategy", "rank", "size"]
__getattr__ = _other_names(__name__)
