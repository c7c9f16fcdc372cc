static const struct meg_softmax_kernels {
    int none;
} softmax_kernels;
