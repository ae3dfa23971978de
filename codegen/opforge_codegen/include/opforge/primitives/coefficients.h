/* Written by tools/fit_coefficients.py; do not edit. */

OF_CONSTANT uint32_t of_two_over_pi_bits[76] = {
    0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
    0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5,
    0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff,
    0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7,
    0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab, 0xf0cfbc20,
    0x9af4361d, 0xa9e39161, 0x5ee61b08, 0x6599855f, 0x14a06840, 0x8dffd880, 0x4d732731, 0x06061556,
    0xca73a8c9, 0x60e27bc0, 0x8c6b47c4, 0x19c367cd, 0xdce8092a, 0x8359c476, 0x8b961ca6, 0xddaf44d1,
    0x5719053e, 0xa5ff0705, 0x3f7e33e8, 0x32c2de4f, 0x98327dbb, 0xc33d26ef, 0x6b1e5ef8, 0x9f3a1f35,
    0xcaf27f1d, 0x87f12190, 0x7c7c246a, 0xfa6ed577, 0x2d30433b, 0x15c614b5, 0x9d19c3c2, 0xc4ad414d,
    0x2c5d000c, 0x467d862d, 0x71e39ac6, 0x9b006233,
};

OF_CONSTANT float of_ln2_hi_f32 = 0x1.62e43p-1f;
OF_CONSTANT float of_ln2_lo_f32 = -0x1.05c61p-29f;
OF_CONSTANT float of_two_thirds_hi_f32 = 0x1.555556p-1f;
OF_CONSTANT float of_two_thirds_lo_f32 = -0x1.555556p-26f;
OF_CONSTANT float of_half_pi_hi_f32 = 0x1.921fb6p+0f;
OF_CONSTANT float of_half_pi_mid_f32 = -0x1.777a5cp-25f;
OF_CONSTANT float of_half_pi_lo_f32 = -0x1.ee59dap-50f;
OF_CONSTANT float of_quarter_pi_hi_f32 = 0x1.921fb8p-1f;
OF_CONSTANT float of_quarter_pi_lo_f32 = -0x1.5dde98p-24f;
OF_CONSTANT float of_two_over_pi_f32 = 0x1.45f306p-1f;
OF_CONSTANT float of_sqrt_half_f32 = 0x1.6a09e6p-1f;
OF_CONSTANT float of_log_of_2_hi_f32 = 0x1.62e4p-1f;
OF_CONSTANT float of_log_of_2_lo_f32 = 0x1.7f7d1cp-20f;
OF_CONSTANT float of_log_of_e_hi_f32 = 0x1p+0f;
OF_CONSTANT float of_log_of_e_lo_f32 = 0x0p+0f;
OF_CONSTANT float of_log2_of_2_hi_f32 = 0x1p+0f;
OF_CONSTANT float of_log2_of_2_lo_f32 = 0x0p+0f;
OF_CONSTANT float of_log2_of_e_hi_f32 = 0x1.715476p+0f;
OF_CONSTANT float of_log2_of_e_lo_f32 = 0x1.4ae0cp-26f;
OF_CONSTANT float of_log10_of_2_hi_f32 = 0x1.344p-2f;
OF_CONSTANT float of_log10_of_2_lo_f32 = 0x1.3509f8p-18f;
OF_CONSTANT float of_log10_of_e_hi_f32 = 0x1.bcb7b2p-2f;
OF_CONSTANT float of_log10_of_e_lo_f32 = -0x1.5b235ep-27f;

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.04], relative error 2^-28.3. */
OF_INLINE float of_log_poly_f32(float x)
{
    float p = 0x1.36fad8p-2f;
    p = OF_MATH_f32(fma)(p, x, 0x1.9929aep-2f);
    p = OF_MATH_f32(fma)(p, x, 0x1.5555b6p-1f);
    return p;
}

/* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2); P on [0, 0.0295], relative error 2^-36.7. */
OF_INLINE float of_pow_log_poly_f32(float x)
{
    float p = 0x1.dfdcf2p-3f;
    p = OF_MATH_f32(fma)(p, x, 0x1.24511cp-2f);
    p = OF_MATH_f32(fma)(p, x, 0x1.999a04p-2f);
    return p;
}

/* expm1(r) = r + r^2 / 2 + r^3 P(r); P on [-0.347, 0.347], relative error 2^-31.0. */
OF_INLINE float of_exp_poly_f32(float x)
{
    float p = 0x1.a28f18p-13f;
    p = OF_MATH_f32(fma)(p, x, 0x1.6d4394p-10f);
    p = OF_MATH_f32(fma)(p, x, 0x1.110fe2p-7f);
    p = OF_MATH_f32(fma)(p, x, 0x1.5554fp-5f);
    p = OF_MATH_f32(fma)(p, x, 0x1.555556p-3f);
    return p;
}

/* sin(r) = r + r^3 P(r^2); P on [0, 0.6889], relative error 2^-27.3. */
OF_INLINE float of_sin_poly_f32(float x)
{
    float p = -0x1.986dcap-13f;
    p = OF_MATH_f32(fma)(p, x, 0x1.11049ep-7f);
    p = OF_MATH_f32(fma)(p, x, -0x1.55553ep-3f);
    return p;
}

/* cos(r) = 1 - r^2 / 2 + r^4 P(r^2); P on [0, 0.6889], relative error 2^-32.4. */
OF_INLINE float of_cos_poly_f32(float x)
{
    float p = 0x1.993ef6p-16f;
    p = OF_MATH_f32(fma)(p, x, -0x1.6c09c8p-10f);
    p = OF_MATH_f32(fma)(p, x, 0x1.555546p-5f);
    return p;
}

/* atan(t) = t + t^3 P(t^2); P on [0, 0.25], relative error 2^-31.4. */
OF_INLINE float of_atan_poly_f32(float x)
{
    float p = 0x1.3a44c2p-5f;
    p = OF_MATH_f32(fma)(p, x, -0x1.45e05cp-4f);
    p = OF_MATH_f32(fma)(p, x, 0x1.bfcdbp-4f);
    p = OF_MATH_f32(fma)(p, x, -0x1.2444d8p-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.99968ep-3f);
    p = OF_MATH_f32(fma)(p, x, -0x1.55555p-2f);
    return p;
}

/* atan(t) = t + t^3 P(t^2); P on [0, 0.3025], relative error 2^-30.2. */
OF_INLINE float of_wide_atan_poly_f32(float x)
{
    float p = 0x1.16bfdp-5f;
    p = OF_MATH_f32(fma)(p, x, -0x1.38c26ep-4f);
    p = OF_MATH_f32(fma)(p, x, 0x1.bc3b8p-4f);
    p = OF_MATH_f32(fma)(p, x, -0x1.240d2p-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.9993a8p-3f);
    p = OF_MATH_f32(fma)(p, x, -0x1.55554ap-2f);
    return p;
}

/* asin(t) = t + t^3 P(t^2); P on [0, 0.25], relative error 2^-27.5. */
OF_INLINE float of_asin_poly_f32(float x)
{
    float p = 0x1.59652cp-5f;
    p = OF_MATH_f32(fma)(p, x, 0x1.8c2538p-6f);
    p = OF_MATH_f32(fma)(p, x, 0x1.74808cp-5f);
    p = OF_MATH_f32(fma)(p, x, 0x1.3301acp-4f);
    p = OF_MATH_f32(fma)(p, x, 0x1.5555cap-3f);
    return p;
}

/* tan(t) = t + t^3 P(t^2); P on [0, 0.6889], relative error 2^-27.8. */
OF_INLINE float of_tan_poly_f32(float x)
{
    float p = 0x1.4e3fcap-8f;
    p = OF_MATH_f32(fma)(p, x, -0x1.785e8cp-10f);
    p = OF_MATH_f32(fma)(p, x, 0x1.8c174ep-7f);
    p = OF_MATH_f32(fma)(p, x, 0x1.54704ep-6f);
    p = OF_MATH_f32(fma)(p, x, 0x1.bbb1a8p-5f);
    p = OF_MATH_f32(fma)(p, x, 0x1.110898p-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.555574p-2f);
    return p;
}

/* atanh(t) = t + t^3 P(t^2); P on [0, 0.1116], relative error 2^-27.7. */
OF_INLINE float of_atanh_poly_f32(float x)
{
    float p = 0x1.1f45aep-3f;
    p = OF_MATH_f32(fma)(p, x, 0x1.1ea6bp-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.99d36ep-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.5554fep-2f);
    return p;
}

/* 2 sinh(r) = 2 r + r^3 P(r^2); P on [0, 0.1204], relative error 2^-34.1. */
OF_INLINE float of_sinh_poly_f32(float x)
{
    float p = 0x1.a28f18p-12f;
    p = OF_MATH_f32(fma)(p, x, 0x1.110fe2p-6f);
    p = OF_MATH_f32(fma)(p, x, 0x1.555556p-2f);
    return p;
}

/* 2 cosh(r) = 2 + r^2 P(r^2); P on [0, 0.1204], relative error 2^-33.2. */
OF_INLINE float of_cosh_poly_f32(float x)
{
    float p = 0x1.6d517p-9f;
    p = OF_MATH_f32(fma)(p, x, 0x1.5554e4p-4f);
    p = OF_MATH_f32(fma)(p, x, 0x1p+0f);
    return p;
}

/* expm1(2 r) / 2 = r + r^2 P(r); P on [-0.002, 0.346], relative error 2^-31.4. */
OF_INLINE float of_tanh_poly_f32(float x)
{
    float p = 0x1.19d6b8p-6f;
    p = OF_MATH_f32(fma)(p, x, 0x1.59dbf8p-5f);
    p = OF_MATH_f32(fma)(p, x, 0x1.12251p-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.554504p-2f);
    p = OF_MATH_f32(fma)(p, x, 0x1.5555c6p-1f);
    p = OF_MATH_f32(fma)(p, x, 0x1.fffffep-1f);
    return p;
}

/* 2^r = 1 + r P(r); P on [-0.5, 0.5], relative error 2^-28.1. */
OF_INLINE float of_exp2_poly_f32(float x)
{
    float p = 0x1.3f906cp-13f;
    p = OF_MATH_f32(fma)(p, x, 0x1.5f0a66p-10f);
    p = OF_MATH_f32(fma)(p, x, 0x1.3b30bp-7f);
    p = OF_MATH_f32(fma)(p, x, 0x1.c6af78p-5f);
    p = OF_MATH_f32(fma)(p, x, 0x1.ebfbd8p-3f);
    p = OF_MATH_f32(fma)(p, x, 0x1.62e43p-1f);
    return p;
}

/* log(1 + r) = r log_of_e_hi + r P(r); P on [-0.02051, 0.03125], relative error 2^-26.4. */
OF_CONSTANT float of_log_table_poly_f32[4] = {
    -0x1.003112p-27f, -0x1.00002ap-1f, 0x1.556f68p-2f, -0x1.f7a8a8p-3f,
};

/* log2(1 + r) = r log2_of_e_hi + r P(r); P on [-0.02051, 0.03125], relative error 2^-26.4. */
OF_CONSTANT float of_log2_table_poly_f32[4] = {
    0x1.24263ep-27f, -0x1.7154b4p-1f, 0x1.ec961cp-2f, -0x1.6b4148p-2f,
};

/* log10(1 + r) = r log10_of_e_hi + r P(r); P on [-0.02051, 0.03125], relative error 2^-26.4. */
OF_CONSTANT float of_log10_table_poly_f32[4] = {
    -0x1.ca669ap-27f, -0x1.bcb7fcp-3f, 0x1.289102p-3f, -0x1.b56134p-4f,
};

OF_CONSTANT float of_inverse_factorial_hi_f32[17] = {
    0x1p+0f, 0x1p+0f, 0x1p-1f, 0x1.555556p-3f, 0x1.555556p-5f, 0x1.111112p-7f, 0x1.6c16c2p-10f,
    0x1.a01a02p-13f, 0x1.a01a02p-16f, 0x1.71de3ap-19f, 0x1.27e4fcp-22f, 0x1.ae6456p-26f,
    0x1.1eed8ep-29f, 0x1.612462p-33f, 0x1.93974ap-37f, 0x1.ae7f3ep-41f, 0x1.ae7f3ep-45f,
};

OF_CONSTANT float of_inverse_factorial_lo_f32[17] = {
    0x0p+0f, 0x0p+0f, 0x0p+0f, -0x1.555556p-28f, -0x1.555556p-30f, -0x1.dddddep-32f,
    -0x1.27d27ep-35f, -0x1.7f97fap-39f, -0x1.7f97fap-42f, 0x1.55b1ccp-45f, -0x1.10ec14p-47f,
    0x1.fd5138p-52f, 0x1.ff1b12p-54f, -0x1.8af25ep-58f, 0x1.180f94p-62f, 0x1.ccee08p-67f,
    0x1.ccee08p-71f,
};

OF_CONSTANT float of_log_table_inverse_f32[32] = {
    0x1p+0f, 0x1.e8p-1f, 0x1.d8p-1f, 0x1.dp-1f, 0x1.cp-1f, 0x1.b8p-1f, 0x1.a8p-1f, 0x1.ap-1f,
    0x1.98p-1f, 0x1.88p-1f, 0x1.8p-1f, 0x1.78p-1f, 0x1.7p-1f, 0x1.68p-1f, 0x1.6p-1f, 0x1.58p-1f,
    0x1.5p-1f, 0x1.48p-1f, 0x1.48p-1f, 0x1.4p-1f, 0x1.38p-1f, 0x1.3p-1f, 0x1.3p-1f, 0x1.28p-1f,
    0x1.2p-1f, 0x1.2p-1f, 0x1.18p-1f, 0x1.1p-1f, 0x1.1p-1f, 0x1.08p-1f, 0x1.08p-1f, 0x1p-1f,
};

OF_CONSTANT float of_log_table_hi_f32[32] = {
    0x0p+0f, 0x1.894p-5f, 0x1.4d3p-4f, 0x1.933p-4f, 0x1.1178p-3f, 0x1.3658p-3f, 0x1.8238p-3f,
    0x1.a938p-3f, 0x1.d1p-3f, 0x1.1178p-2f, 0x1.2694p-2f, 0x1.3c24p-2f, 0x1.5228p-2f, 0x1.68acp-2f,
    0x1.7facp-2f, 0x1.9738p-2f, 0x1.af5p-2f, 0x1.c7fcp-2f, 0x1.c7fcp-2f, 0x1.e148p-2f, 0x1.fb34p-2f,
    0x1.0ae6p-1f, 0x1.0ae6p-1f, 0x1.188ep-1f, 0x1.2696p-1f, 0x1.2696p-1f, 0x1.3502p-1f,
    0x1.43d8p-1f, 0x1.43d8p-1f, 0x1.5322p-1f, 0x1.5322p-1f, 0x1.62e4p-1f,
};

OF_CONSTANT float of_log_table_lo_f32[32] = {
    0x0p+0f, 0x1.54294p-18f, 0x1.15d208p-20f, 0x1.797566p-18f, 0x1.d044fcp-20f, 0x1.f2c056p-17f,
    0x1.059546p-17f, 0x1.b4f22cp-17f, 0x1.bf932ap-18f, 0x1.d044fcp-19f, 0x1.1089a6p-17f,
    0x1.277334p-18f, 0x1.7039c6p-17f, 0x1.07d38ep-19f, 0x1.d1decp-17f, 0x1.1a189ap-17f,
    0x1.4a9246p-17f, 0x1.ce3a2ap-17f, 0x1.ce3a2ap-17f, 0x1.4344e4p-19f, 0x1.8af7a4p-18f,
    0x1.6e2d06p-17f, 0x1.6e2d06p-17f, 0x1.c81e48p-18f, 0x1.089a6ep-20f, 0x1.089a6ep-20f,
    0x1.15b3b2p-18f, 0x1.ff2f92p-17f, 0x1.ff2f92p-17f, 0x1.c4d0dp-18f, 0x1.c4d0dp-18f,
    0x1.7f7d1cp-20f,
};

OF_CONSTANT float of_log2_table_hi_f32[32] = {
    0x0p+0f, 0x1.1bbp-4f, 0x1.e0bp-4f, 0x1.22d8p-3f, 0x1.8a88p-3f, 0x1.bfcp-3f, 0x1.169cp-2f,
    0x1.32bcp-2f, 0x1.4f6cp-2f, 0x1.8a88p-2f, 0x1.a8fcp-2f, 0x1.c818p-2f, 0x1.e7dcp-2f,
    0x1.042ap-1f, 0x1.14c4p-1f, 0x1.25cp-1f, 0x1.3722p-1f, 0x1.48eep-1f, 0x1.48eep-1f, 0x1.5b2cp-1f,
    0x1.6ddep-1f, 0x1.810ep-1f, 0x1.810ep-1f, 0x1.94c2p-1f, 0x1.a8fep-1f, 0x1.a8fep-1f,
    0x1.bdcep-1f, 0x1.d338p-1f, 0x1.d338p-1f, 0x1.e944p-1f, 0x1.e944p-1f, 0x1p+0f,
};

OF_CONSTANT float of_log2_table_lo_f32[32] = {
    0x0p+0f, 0x1.953002p-19f, 0x1.ae8f3p-20f, 0x1.6e155ap-18f, 0x1.80abfcp-19f, 0x1.9eap-17f,
    0x1.4d8fc6p-24f, 0x1.f71b88p-17f, 0x1.dd9676p-17f, 0x1.80abfcp-18f, 0x1.cb8c08p-17f,
    0x1.dc2d46p-18f, 0x1.aff29cp-17f, 0x1.d4b9a8p-17f, 0x1.60fe68p-17f, 0x1.408c78p-18f,
    0x1.5db83ap-20f, 0x1.e3263p-18f, 0x1.e3263p-18f, 0x1.ed0cbap-20f, 0x1.c2a79p-17f,
    0x1.a51bf6p-17f, 0x1.a51bf6p-17f, 0x1.0e9258p-18f, 0x1.97181p-17f, 0x1.97181p-17f,
    0x1.3b992cp-18f, 0x1.20a6dep-21f, 0x1.20a6dep-21f, 0x1.2c8a72p-17f, 0x1.2c8a72p-17f, 0x0p+0f,
};

OF_CONSTANT float of_log10_table_hi_f32[32] = {
    0x0p+0f, 0x1.558p-6f, 0x1.216p-5f, 0x1.5e2p-5f, 0x1.dbp-5f, 0x1.0d9p-4f, 0x1.4f7p-4f,
    0x1.715p-4f, 0x1.93ep-4f, 0x1.db1p-4f, 0x1.ffbp-4f, 0x1.1298p-3f, 0x1.25b8p-3f, 0x1.394p-3f,
    0x1.4d4p-3f, 0x1.61bp-3f, 0x1.76ap-3f, 0x1.8c1p-3f, 0x1.8c1p-3f, 0x1.a208p-3f, 0x1.b888p-3f,
    0x1.cfa8p-3f, 0x1.cfa8p-3f, 0x1.e76p-3f, 0x1.ffb8p-3f, 0x1.ffb8p-3f, 0x1.0c64p-2f, 0x1.1948p-2f,
    0x1.1948p-2f, 0x1.269p-2f, 0x1.269p-2f, 0x1.344p-2f,
};

OF_CONSTANT float of_log10_table_lo_f32[32] = {
    0x0p+0f, 0x1.bd2406p-18f, 0x1.036b92p-18f, 0x1.966b7ep-17f, 0x1.1ed766p-17f, 0x1.9b3194p-18f,
    0x1.55b378p-17f, 0x1.a19c6cp-17f, 0x1.f783fp-18f, 0x1.ed766ap-20f, 0x1.f85778p-17f,
    0x1.a4fb3ep-19f, 0x1.410ad8p-18f, 0x1.c03de6p-17f, 0x1.fc13aep-18f, 0x1.a4e66p-17f,
    0x1.172eep-17f, 0x1.a1bb4ap-18f, 0x1.a1bb4ap-18f, 0x1.a84fbcp-19f, 0x1.99f3e6p-17f,
    0x1.cecb98p-20f, 0x1.cecb98p-20f, 0x1.24046cp-19f, 0x1.f0aef2p-17f, 0x1.f0aef2p-17f,
    0x1.88eb56p-17f, 0x1.9def7cp-17f, 0x1.9def7cp-17f, 0x1.ecc2ap-18f, 0x1.ecc2ap-18f,
    0x1.3509f8p-18f,
};

#ifdef OF_HAS_DOUBLE

OF_CONSTANT uint64_t of_two_over_pi_long_bits[20] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

OF_CONSTANT double of_ln2_hi_f64 = 0x1.62e42fefa39efp-1;
OF_CONSTANT double of_ln2_lo_f64 = 0x1.abc9e3b39803fp-56;
OF_CONSTANT double of_two_thirds_hi_f64 = 0x1.5555555555555p-1;
OF_CONSTANT double of_two_thirds_lo_f64 = 0x1.5555555555555p-55;
OF_CONSTANT double of_half_pi_hi_f64 = 0x1.921fb54442d18p+0;
OF_CONSTANT double of_half_pi_mid_f64 = 0x1.1a62633145c07p-54;
OF_CONSTANT double of_half_pi_lo_f64 = -0x1.f1976b7ed8fbcp-110;
OF_CONSTANT double of_quarter_pi_hi_f64 = 0x1.921fb54442d18p-1;
OF_CONSTANT double of_quarter_pi_lo_f64 = 0x1.1a62633145c07p-55;
OF_CONSTANT double of_two_over_pi_f64 = 0x1.45f306dc9c883p-1;
OF_CONSTANT double of_sqrt_half_f64 = 0x1.6a09e667f3bcdp-1;
OF_CONSTANT double of_log_of_2_hi_f64 = 0x1.62e42fefa38p-1;
OF_CONSTANT double of_log_of_2_lo_f64 = 0x1.ef35793c7673p-45;
OF_CONSTANT double of_log_of_e_hi_f64 = 0x1p+0;
OF_CONSTANT double of_log_of_e_lo_f64 = 0x0p+0;
OF_CONSTANT double of_log2_of_2_hi_f64 = 0x1p+0;
OF_CONSTANT double of_log2_of_2_lo_f64 = 0x0p+0;
OF_CONSTANT double of_log2_of_e_hi_f64 = 0x1.71547652b82fep+0;
OF_CONSTANT double of_log2_of_e_lo_f64 = 0x1.777d0ffda0d24p-56;
OF_CONSTANT double of_log10_of_2_hi_f64 = 0x1.34413509f7p-2;
OF_CONSTANT double of_log10_of_2_lo_f64 = 0x1.3fde623e2566bp-43;
OF_CONSTANT double of_log10_of_e_hi_f64 = 0x1.bcb7b1526e50ep-2;
OF_CONSTANT double of_log10_of_e_lo_f64 = 0x1.95355baaafad3p-57;

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.04], relative error 2^-62.7. */
OF_INLINE double of_log_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.1b6c45686a18ap-3;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3b35941e02a4cp-3);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.c71c748ac8fcap-3);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.999999999c145p-2);
    double even = 0x1.0dcea489cb702p-3;
    even = OF_MATH_f64(fma)(even, square, 0x1.745c4c249f924p-3);
    even = OF_MATH_f64(fma)(even, square, 0x1.24924921e8f9dp-2);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.555555555554fp-1);
}

/* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2); P on [0, 0.0295], relative error 2^-73.3. */
OF_INLINE double of_pow_log_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.eb88bb74a01f7p-4;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.11211ebc97ff1p-3);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.745d183ecf8dcp-3);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.2492492493157p-2);
    double even = 0x1.de240aae6feb7p-4;
    even = OF_MATH_f64(fma)(even, square, 0x1.3b135fb7f4126p-3);
    even = OF_MATH_f64(fma)(even, square, 0x1.c71c71c562da7p-3);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.9999999999995p-2);
}

/* expm1(r) = r + r^2 / 2 + r^3 P(r); P on [-0.347, 0.347], relative error 2^-61.7. */
OF_INLINE double of_exp_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.1f8413aa2dd63p-29;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.27e4d12ba113p-22);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.a01a01ab1b74ap-16);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.6c16c16c15771p-10);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.5555555555557p-5);
    double even = 0x1.af5f9166805e5p-26;
    even = OF_MATH_f64(fma)(even, square, 0x1.71ddf7de5c3ccp-19);
    even = OF_MATH_f64(fma)(even, square, 0x1.a01a01b012868p-13);
    even = OF_MATH_f64(fma)(even, square, 0x1.111111110f63ep-7);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.5555555555559p-3);
}

/* sin(r) = r + r^3 P(r^2); P on [0, 0.6178], relative error 2^-57.9. */
OF_INLINE double of_sin_poly_f64(double x)
{
    double p = 0x1.5d8ecbf0a5005p-33;
    p = OF_MATH_f64(fma)(p, x, -0x1.ae5e56a41aec8p-26);
    p = OF_MATH_f64(fma)(p, x, 0x1.71de3561eb0c2p-19);
    p = OF_MATH_f64(fma)(p, x, -0x1.a01a019bf54e1p-13);
    p = OF_MATH_f64(fma)(p, x, 0x1.111111110f77p-7);
    p = OF_MATH_f64(fma)(p, x, -0x1.5555555555548p-3);
    return p;
}

/* cos(r) = 1 - r^2 / 2 + r^4 P(r^2); P on [0, 0.6178], relative error 2^-64.1. */
OF_INLINE double of_cos_poly_f64(double x)
{
    double p = -0x1.8fa8d72c9f014p-37;
    p = OF_MATH_f64(fma)(p, x, 0x1.1ee9e0212f397p-29);
    p = OF_MATH_f64(fma)(p, x, -0x1.27e4f7f76a253p-22);
    p = OF_MATH_f64(fma)(p, x, 0x1.a01a019c95ec1p-16);
    p = OF_MATH_f64(fma)(p, x, -0x1.6c16c16c15042p-10);
    p = OF_MATH_f64(fma)(p, x, 0x1.555555555554bp-5);
    return p;
}

/* atan(t) = t + t^3 P(t^2); P on [0, 0.25], relative error 2^-57.7. */
OF_INLINE double of_atan_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.4b051bba8711ap-7;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.56d59c72d6b5dp-5);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.dfe674938dd62p-5);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3b1136fd49c9fp-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.c71c708b3793fp-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.9999999990ccap-3);
    double even = -0x1.c11f4f26f7471p-6;
    even = OF_MATH_f64(fma)(even, square, -0x1.a38c0e2ded5a2p-5);
    even = OF_MATH_f64(fma)(even, square, -0x1.10f2e0b746017p-4);
    even = OF_MATH_f64(fma)(even, square, -0x1.745cf44eecf12p-4);
    even = OF_MATH_f64(fma)(even, square, -0x1.249249214a0fp-3);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, -0x1.5555555555513p-2);
}

/* atan(t) = t + t^3 P(t^2); P on [0, 0.3025], relative error 2^-58.6. */
OF_INLINE double of_wide_atan_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.4911c662152a3p-6;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.6e2e66946d4cfp-5);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.e0f97a343095ep-5);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3b12906149d5bp-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.c71c7130a03c6p-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.999999999518fp-3);
    double even = -0x1.9b94d5479bc75p-8;
    even = OF_MATH_f64(fma)(even, square, -0x1.19e9359eee1bfp-5);
    even = OF_MATH_f64(fma)(even, square, -0x1.a9a7d9b224498p-5);
    even = OF_MATH_f64(fma)(even, square, -0x1.110364e95abafp-4);
    even = OF_MATH_f64(fma)(even, square, -0x1.745d070f80bc8p-4);
    even = OF_MATH_f64(fma)(even, square, -0x1.24924922f461p-3);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, -0x1.5555555555532p-2);
}

/* asin(t) = t + t^3 P(t^2); P on [0, 0.25], relative error 2^-55.8. */
OF_INLINE double of_asin_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.04fbc67cdbda1p-5;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3f20bef217577p-6);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.8e9fc26940bb2p-7);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.1c6ba0146a008p-6);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.f1c72c11eeafep-6);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.333333336e26dp-4);
    double even = -0x1.08868a923d7cdp-6;
    even = OF_MATH_f64(fma)(even, square, 0x1.ad039c008b9f5p-8);
    even = OF_MATH_f64(fma)(even, square, 0x1.c70301f298704p-7);
    even = OF_MATH_f64(fma)(even, square, 0x1.6e89f85557e58p-6);
    even = OF_MATH_f64(fma)(even, square, 0x1.6db6db42dc67cp-5);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.555555555538fp-3);
}

/* tan(t) = t + t^3 P(t^2); P on [0, 0.6178], relative error 2^-59.8. */
OF_INLINE double of_tan_poly_f64(double x)
{
    double square = x * x;
    double odd = -0x1.95f324435ee28p-16;
    odd = OF_MATH_f64(fma)(odd, square, -0x1.ab4094715cf6cp-16);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.5ebc4f583568cp-14);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.34bcd1ba89977p-11);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.d6d2e88e86a51p-9);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.664f485d3aa0ep-6);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.11111111105d3p-3);
    double even = 0x1.48320d8d3305p-17;
    even = OF_MATH_f64(fma)(even, square, 0x1.96be3b9ce47afp-15);
    even = OF_MATH_f64(fma)(even, square, 0x1.196df336858d6p-14);
    even = OF_MATH_f64(fma)(even, square, 0x1.ff22cf720ef12p-13);
    even = OF_MATH_f64(fma)(even, square, 0x1.7db17f838d4a9p-10);
    even = OF_MATH_f64(fma)(even, square, 0x1.226e3a7d619f2p-7);
    even = OF_MATH_f64(fma)(even, square, 0x1.ba1ba1babefeap-5);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.555555555555ep-2);
}

/* atanh(t) = t + t^3 P(t^2); P on [0, 0.1116], relative error 2^-59.3. */
OF_INLINE double of_atanh_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.5d43c1b3c6b7ap-4;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.f008eb23f8cb3p-5);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3b1e15d403847p-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.c71c743018cc6p-4);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.99999999a0c9cp-3);
    double even = 0x1.54d973ea9ccc3p-5;
    even = OF_MATH_f64(fma)(even, square, 0x1.1064bd22290a7p-4);
    even = OF_MATH_f64(fma)(even, square, 0x1.745cb1490c6d6p-4);
    even = OF_MATH_f64(fma)(even, square, 0x1.2492492063a44p-3);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.5555555555533p-2);
}

/* 2 sinh(r) = 2 r + r^3 P(r^2); P on [0, 0.1204], relative error 2^-61.7. */
OF_INLINE double of_sinh_poly_f64(double x)
{
    double p = 0x1.af5f9166805e5p-25;
    p = OF_MATH_f64(fma)(p, x, 0x1.71ddf7de5c3ccp-18);
    p = OF_MATH_f64(fma)(p, x, 0x1.a01a01b012868p-12);
    p = OF_MATH_f64(fma)(p, x, 0x1.111111110f63ep-6);
    p = OF_MATH_f64(fma)(p, x, 0x1.5555555555559p-2);
    return p;
}

/* 2 cosh(r) = 2 + r^2 P(r^2); P on [0, 0.1204], relative error 2^-58.0. */
OF_INLINE double of_cosh_poly_f64(double x)
{
    double p = 0x1.28b13edf45491p-21;
    p = OF_MATH_f64(fma)(p, x, 0x1.a0199576e19bep-15);
    p = OF_MATH_f64(fma)(p, x, 0x1.6c16c1861b12fp-9);
    p = OF_MATH_f64(fma)(p, x, 0x1.555555554fdccp-4);
    p = OF_MATH_f64(fma)(p, x, 0x1.000000000000cp+0);
    return p;
}

/* expm1(2 r) / 2 = r + r^2 P(r); P on [-0.002, 0.346], relative error 2^-60.6. */
OF_INLINE double of_tanh_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.94425fca7c0d6p-16;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.71b889d121494p-11);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.a019ee14f2debp-7);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.1111110f3c555p-3);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.5555555555421p-1);
    double even = 0x1.8be3473decfb5p-18;
    even = OF_MATH_f64(fma)(even, square, 0x1.29a550c0eb262p-13);
    even = OF_MATH_f64(fma)(even, square, 0x1.a01c164a41a2bp-9);
    even = OF_MATH_f64(fma)(even, square, 0x1.6c16c1e48a1b9p-5);
    even = OF_MATH_f64(fma)(even, square, 0x1.555555555daep-2);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.0000000000001p+0);
}

/* 2^r = 1 + r P(r); P on [-0.5, 0.5], relative error 2^-57.3. */
OF_INLINE double of_exp2_poly_f64(double x)
{
    double square = x * x;
    double odd = 0x1.e61c1058a1947p-28;
    odd = OF_MATH_f64(fma)(odd, square, 0x1.62bfc71ea7788p-20);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.4309130f139cbp-13);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.3b2ab6fb9ffb3p-7);
    odd = OF_MATH_f64(fma)(odd, square, 0x1.ebfbdff82c5a5p-3);
    double even = 0x1.e9471c875b804p-32;
    even = OF_MATH_f64(fma)(even, square, 0x1.b5253f6036401p-24);
    even = OF_MATH_f64(fma)(even, square, 0x1.ffcbfc595bcf6p-17);
    even = OF_MATH_f64(fma)(even, square, 0x1.5d87fe78a111cp-10);
    even = OF_MATH_f64(fma)(even, square, 0x1.c6b08d704a122p-5);
    return OF_MATH_f64(fma)(OF_MATH_f64(fma)(even, x, odd), x, 0x1.62e42fefa39efp-1);
}

/* log(1 + r) = r log_of_e_hi + r P(r); P on [-0.03711, 0.0625], relative error 2^-55.9. */
OF_CONSTANT double of_log_table_poly_f64[10] = {
    -0x1.c8953200b74bap-57, -0x1.fffffffffffe1p-2, 0x1.55555555567bcp-2, -0x1.000000003c7eap-2,
    0x1.9999997dedb08p-3, -0x1.555550d994fcep-3, 0x1.2492a618728ap-3, -0x1.0010bfed96ba9p-3,
    0x1.c6e722d8ed84dp-4, -0x1.6f41bc97c1a1bp-4,
};

/* log2(1 + r) = r log2_of_e_hi + r P(r); P on [-0.03711, 0.0625], relative error 2^-55.9. */
OF_CONSTANT double of_log2_table_poly_f64[10] = {
    0x1.7111bbae0f756p-59, -0x1.71547652b82e8p-1, 0x1.ec709dc3a1e9p-2, -0x1.715476530ef88p-2,
    0x1.2776c4fafb1e8p-2, -0x1.ec70974fb9bd9p-3, 0x1.a617e920c869dp-3, -0x1.716c9cfa94c72p-3,
    0x1.48240a46b2678p-3, -0x1.08e780546c71p-3,
};

/* log10(1 + r) = r log10_of_e_hi + r P(r); P on [-0.03711, 0.0625], relative error 2^-55.9. */
OF_CONSTANT double of_log10_table_poly_f64[10] = {
    0x1.9dd586844b16ep-58, -0x1.bcb7b1526e4f3p-3, 0x1.287a7636f5356p-3, -0x1.bcb7b152d7e74p-4,
    0x1.63c6275d263fdp-4, -0x1.287a72500b396p-4, 0x1.fc4047258c30dp-5, -0x1.bcd4cd8796a1dp-5,
    0x1.8b2046315770ap-5, -0x1.3f032ed531fb2p-5,
};

OF_CONSTANT double of_inverse_factorial_hi_f64[28] = {
    0x1p+0, 0x1p+0, 0x1p-1, 0x1.5555555555555p-3, 0x1.5555555555555p-5, 0x1.1111111111111p-7,
    0x1.6c16c16c16c17p-10, 0x1.a01a01a01a01ap-13, 0x1.a01a01a01a01ap-16, 0x1.71de3a556c734p-19,
    0x1.27e4fb7789f5cp-22, 0x1.ae64567f544e4p-26, 0x1.1eed8eff8d898p-29, 0x1.6124613a86d09p-33,
    0x1.93974a8c07c9dp-37, 0x1.ae7f3e733b81fp-41, 0x1.ae7f3e733b81fp-45, 0x1.952c77030ad4ap-49,
    0x1.6827863b97d97p-53, 0x1.2f49b46814157p-57, 0x1.e542ba4020225p-62, 0x1.71b8ef6dcf572p-66,
    0x1.0ce396db7f853p-70, 0x1.761b41316381ap-75, 0x1.f2cf01972f578p-80, 0x1.3f3ccdd165fa9p-84,
    0x1.88e85fc6a4e5ap-89, 0x1.d1ab1c2dccea3p-94,
};

OF_CONSTANT double of_inverse_factorial_lo_f64[28] = {
    0x0p+0, 0x0p+0, 0x0p+0, 0x1.5555555555555p-57, 0x1.5555555555555p-59, 0x1.1111111111111p-63,
    -0x1.f49f49f49f49fp-65, 0x1.a01a01a01a01ap-73, 0x1.a01a01a01a01ap-76, -0x1.c154f8ddc6cp-73,
    0x1.cbbc05b4fa99ap-76, -0x1.c062e06d1f209p-80, -0x1.2aec959e14c06p-83, 0x1.f28e0cc748ebep-87,
    0x1.05d6f8a2efd1fp-92, 0x1.1d8656b0ee8cbp-97, 0x1.1d8656b0ee8cbp-101, 0x1.ac981465ddc6cp-103,
    0x1.eec01221a8b0bp-107, 0x1.2650f61dbdcb4p-112, 0x1.ea72b4afe3c2fp-120, -0x1.d043ae40c4647p-120,
    -0x1.aebcdbd20331cp-124, -0x1.3423c7d91404fp-130, -0x1.9ada5fcc1ab14p-135,
    -0x1.58ddadf344487p-139, -0x1.71c37ebd1654p-143, 0x1.054d0c78aea14p-149,
};

OF_CONSTANT double of_log_table_inverse_f64[16] = {
    0x1p+0, 0x1.dp-1, 0x1.cp-1, 0x1.ap-1, 0x1.9p-1, 0x1.8p-1, 0x1.7p-1, 0x1.6p-1, 0x1.5p-1,
    0x1.4p-1, 0x1.3p-1, 0x1.3p-1, 0x1.2p-1, 0x1.1p-1, 0x1.1p-1, 0x1p-1,
};

OF_CONSTANT double of_log_table_hi_f64[16] = {
    0x0p+0, 0x1.9335e5d594p-4, 0x1.1178e8227ep-3, 0x1.a93ed3c8acp-3, 0x1.f991c6cb3ap-3,
    0x1.269621134dp-2, 0x1.522ae0738ap-2, 0x1.7fafa3bd81p-2, 0x1.af5295248cp-2, 0x1.e148a1a272p-2,
    0x1.0ae76e2d05p-1, 0x1.0ae76e2d05p-1, 0x1.269621134d8p-1, 0x1.43d9ff2f92p-1, 0x1.43d9ff2f92p-1,
    0x1.62e42fefa38p-1,
};

OF_CONSTANT double of_log_table_lo_f64[16] = {
    0x0p+0, 0x1.3115c3abd47dap-45, 0x1.1ef78ce2d07f2p-45, 0x1.9e36f2bea77a6p-43,
    0x1.3797d99419be6p-43, 0x1.724f077d6eceep-43, 0x1.ebe708164c759p-45, 0x1.46fb79bf6d4cbp-44,
    0x1.ba0ceab622eeap-43, 0x1.b36537e3375b2p-44, 0x1.3e90d710fcfc5p-43, 0x1.3e90d710fcfc5p-43,
    0x1.c93c1df5bb3b6p-44, 0x1.e267b0b7efae1p-44, 0x1.e267b0b7efae1p-44, 0x1.ef35793c7673p-45,
};

OF_CONSTANT double of_log2_table_hi_f64[16] = {
    0x0p+0, 0x1.22dadc2ab2p-3, 0x1.8a8980abfap-3, 0x1.32bfee370ep-2, 0x1.6cb0f6865cp-2,
    0x1.a8ff97181p-2, 0x1.e7df5fe538p-2, 0x1.14c560fe688p-1, 0x1.37222bb707p-1, 0x1.5b2c3da197p-1,
    0x1.810fa51bf6p-1, 0x1.810fa51bf6p-1, 0x1.a8ff9718108p-1, 0x1.d338120a6d8p-1,
    0x1.d338120a6d8p-1, 0x1p+0,
};

OF_CONSTANT double of_log2_table_lo_f64[16] = {
    0x0p+0, 0x1.496d2d23af327p-43, 0x1.d32666a9b7e2ep-43, 0x1.cd0cb4492f1bcp-43,
    0x1.1d406db502403p-43, 0x1.4bc302ffa76fbp-43, 0x1.5669df6a2b592p-43, 0x1.7c407050799bfp-44,
    0x1.1ee969a95f529p-43, 0x1.1d406db502403p-44, 0x1.7f5dc57266758p-43, 0x1.7f5dc57266758p-43,
    0x1.2f0c0bfe9dbecp-44, 0x1.674c199d63ecfp-43, 0x1.674c199d63ecfp-43, 0x0p+0,
};

OF_CONSTANT double of_log10_table_hi_f64[16] = {
    0x0p+0, 0x1.5e3966b7e8p-5, 0x1.db11ed7668p-5, 0x1.715d0ce364p-4, 0x1.b721cd1714p-4,
    0x1.ffbfc2bbc4p-4, 0x1.25ba8215aep-3, 0x1.4d43f8275ap-3, 0x1.76a45cbb7ep-3, 0x1.a209a84fbcp-3,
    0x1.cfa8e765cap-3, 0x1.cfa8e765cap-3, 0x1.ffbfc2bbc6p-3, 0x1.194b3bdef6p-2, 0x1.194b3bdef6p-2,
    0x1.34413509f7p-2,
};

OF_CONSTANT double of_log10_table_lo_f64[16] = {
    0x0p+0, 0x1.2951bb9cd2fb7p-45, 0x1.5fa196e1e0ddap-44, 0x1.d7dd6cf7e2ab3p-43,
    0x1.7e295f660b9dap-44, 0x1.c01bac1be2586p-43, 0x1.7fc20693a07c3p-43, 0x1.20ca9a2bcc728p-45,
    0x1.bfb1de334b1cbp-45, 0x1.fef311f12b358p-44, 0x1.b71e549d1f992p-43, 0x1.b71e549d1f992p-43,
    0x1.80375837c4b0cp-43, 0x1.73bf1482108b6p-43, 0x1.73bf1482108b6p-43, 0x1.3fde623e2566bp-43,
};

#endif
