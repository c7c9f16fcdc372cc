static const struct meg_reduce_kernels {
    int none;
} reduce_kernels;
