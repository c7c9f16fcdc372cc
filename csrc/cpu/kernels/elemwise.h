static const struct meg_elemwise_kernels {
    int none;
} elemwise_kernels;
