static const struct meg_copy_kernels {
    int none;
} copy_kernels;
