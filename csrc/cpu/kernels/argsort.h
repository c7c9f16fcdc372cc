static const struct meg_argsort_kernels {
    int none;
} argsort_kernels;
