"""The ATen operations that the SDK lowers, and the way round some that it does not."""

# An in-place form counts as its plain one. Any other operation must decompose into these.
LOWERED = frozenset(
    """
    Int __and__ __or__ __xor__ _cdist_forward _convolution _embedding_bag _log_softmax _prelu_kernel
    _reshape_alias _softmax _unsafe_view _weight_norm abs acos acosh adaptive_avg_pool1d adaptive_avg_pool2d
    adaptive_avg_pool3d add addcdiv addcmul addmm addmv all amax amin any arange argmax argmin argsort
    as_strided asin asinh atan atan2 atanh avg_pool1d avg_pool2d avg_pool3d baddbmm batch_norm bernoulli
    bilinear binary_cross_entropy binary_cross_entropy_with_logits bincount bitwise_and bitwise_not
    bitwise_or bitwise_xor bmm broadcast_to bucketize cartesian_prod cat cdist ceil celu chunk clamp
    clamp_max clamp_min clone col2im constant_pad_nd contiguous conv2d convolution convolution_overrideable
    copy cos cosh cosine_embedding_loss cosine_similarity count_nonzero cross cross_entropy_loss ctc_loss
    cumprod cumsum detach div dot dropout einsum elu embedding embedding_bag eq erf erfc exp expand
    expand_as expm1 exponential feature_dropout flatten flip floor floor_divide fmod frac frobenius_norm
    full full_like gather ge gelu glu group_norm gru gt hardshrink hardsigmoid hardswish hardtanh
    hinge_embedding_loss im2col index index_fill index_put index_reduce index_select instance_norm
    is_complex isnan kl_div l1_loss layer_norm le leaky_relu linalg_cross linalg_vector_norm linear log
    log10 log1p log2 log_sigmoid log_sigmoid_forward log_softmax logical_and logical_not logical_or
    logsumexp lstm lt margin_ranking_loss masked_fill matmul max max_pool1d max_pool1d_with_indices
    max_pool2d max_pool2d_with_indices max_pool3d max_pool3d_with_indices maximum mean median meshgrid min
    minimum mish mkldnn_convolution mm mse_loss mul multilabel_soft_margin_loss mv nansum narrow
    native_batch_norm native_group_norm native_layer_norm ne neg new_full new_ones new_zeros nll_loss2d
    nll_loss2d_forward nll_loss_forward nll_loss_nd norm normal numpy_T one_hot ones ones_like
    pairwise_distance permute pixel_shuffle poisson_nll_loss pow prelu prod rand randint randn random
    randperm reciprocal reflection_pad1d reflection_pad2d relu remainder repeat replication_pad1d
    replication_pad2d replication_pad3d reshape rnn_relu rnn_tanh roll round rrelu rrelu_with_noise rsqrt
    rsub scatter scatter_add scatter_reduce select selu sigmoid sign silu sin sinh size slice smooth_l1_loss
    soft_margin_loss softmax softplus softshrink sort split split_with_sizes sqrt square squeeze stack std
    std_mean sub sum t take_along_dim tan tanh tensordot threshold to topk transpose
    triplet_margin_loss triu true_divide trunc type_as unbind unfold uniform unsafe_chunk unsqueeze
    upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_trilinear3d var var_mean view where zeros zeros_like
    """.split()  # noqa: SIM905
)
# These make, copy or describe a tensor, which any back end of PyTorch must be able to do.
BASIC = frozenset(
    {"alias", "empty", "empty_like", "empty_strided", "new_empty", "fill", "zero", "scalar_tensor", "resize"}
    | {"_to_copy", "lift_fresh", "result_type", "size", "is_same_size", "is_floating_point"}
)

USUAL_REMEDY = "Write it with other operations, or compute it on the host, before or after the call."
BY_MASK = "Multiply by a constant mask: x * torch.ones(x.shape[-2:]).{}()."
REMEDIES = {
    "adaptive_max_pool2d": "Use max_pool2d with a fixed kernel, or amax over the last dimensions.",
    "adaptive_max_pool3d": "Use max_pool3d with a fixed kernel, or amax over the last dimensions.",
    "aminmax": "Call amin and amax.",
    "embedding_renorm": "Leave max_norm out, and normalise the rows that the embedding returns.",
    "exp2": "Write 2 ** x.",
    "huber_loss": "Use identity_loss(delta * smooth_l1_loss(x, y, beta=delta), 'none').",
    "index_add": "Use scatter_add, with the index expanded to the shape of the source.",
    "index_copy": "Use scatter, with the index expanded to the shape of the source.",
    "lerp": "Write start + weight * (end - start).",
    "logaddexp": "Write torch.stack([a, b]).logsumexp(0).",
    "logical_xor": "Write a != b, of bools.",
    "masked_scatter": "Use torch.where, with a source of the full shape.",
    "multinomial": "Write (probs / torch.empty_like(probs).exponential_()).argmax(-1).",
    "nan_to_num": "Write torch.where(x.isnan(), 0.0, x), and clamp the infinities.",
    "searchsorted": "Use torch.bucketize.",
    "tril": BY_MASK.format("tril"),
}


def plain_name(name: str) -> str:
    """The name of an operation, or of the one whose in-place form it is."""
    return name if name.endswith("__") else name.removesuffix("_")


def is_lowered(name: str) -> bool:
    return plain_name(name) in LOWERED or plain_name(name) in BASIC
