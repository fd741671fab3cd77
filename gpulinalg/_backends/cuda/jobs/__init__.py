"""The CUDA device's jobs. Each goes to a kernel of ours or to the vendor's routine."""
