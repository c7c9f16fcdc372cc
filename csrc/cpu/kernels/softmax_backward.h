static const struct meg_softmax_backward_kernels {
    int none;
} softmax_backward_kernels;
