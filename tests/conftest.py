import torch

torch.set_num_threads(1)  # the tensors here are small, and idle threads would spin on the physics' cores
