static const struct meg_cast_kernels {
    int none;
} cast_kernels;
