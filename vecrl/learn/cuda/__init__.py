"""The learner for float32 on a GPU, in few launches: cuBLAS multiplies, and one Warp kernel does all that lies between.

`Acting`'s products are in its kernels too, since a step has far fewer samples than a minibatch.
"""

from vecrl.learn.cuda.acting import CudaActing
from vecrl.learn.cuda.objective import CudaObjective
from vecrl.learn.cuda.optimizer import CudaOptimizer, project

__all__ = ["CudaActing", "CudaObjective", "CudaOptimizer", "project"]
