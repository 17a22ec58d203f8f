"""What steers and checks the CUDA kernels. A resize needs none of it."""
