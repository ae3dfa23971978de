/* Lists in the preprocessor. */
#ifndef OPFORGE_EACH_H
#define OPFORGE_EACH_H

#define OF_UNPACK(...) __VA_ARGS__
#define OF_DISCARD(...)
#define OF_FIRST(first, second) first
#define OF_SECOND(first, second) second
#define OF_REST(first, ...) __VA_ARGS__

/* X(with, name, item) for each of up to 48 items, with a different number after each name. */
#define OF_EACH(X, with, name, ...) OF_EACH_OF(OF_COUNT(__VA_ARGS__))(X, with, name, __VA_ARGS__)

#define OF_COUNT(...)                                                                              \
    OF_AFTER_48(__VA_ARGS__, 48, 47, 46, 45, 44, 43, 42, 41, 40, 39, 38, 37, 36, 35, 34, 33, 32,   \
    31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9,     \
    8, 7, 6, 5, 4, 3, 2, 1, 0)
#define OF_AFTER_48(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, _15, _16,         \
    _17, _18, _19, _20, _21, _22, _23, _24, _25, _26, _27, _28, _29, _30, _31, _32, _33, _34,      \
    _35, _36, _37, _38, _39, _40, _41, _42, _43, _44, _45, _46, _47, _48, count, ...) count
#define OF_EACH_OF(count) OF_EACH_OF_EXPANDED(count)
#define OF_EACH_OF_EXPANDED(count) OF_EACH_##count

#define OF_EACH_1(X, with, name, t) X(with, name##1, t)
#define OF_EACH_2(X, with, name, t, ...) X(with, name##2, t) OF_EACH_1(X, with, name, __VA_ARGS__)
#define OF_EACH_3(X, with, name, t, ...) X(with, name##3, t) OF_EACH_2(X, with, name, __VA_ARGS__)
#define OF_EACH_4(X, with, name, t, ...) X(with, name##4, t) OF_EACH_3(X, with, name, __VA_ARGS__)
#define OF_EACH_5(X, with, name, t, ...) X(with, name##5, t) OF_EACH_4(X, with, name, __VA_ARGS__)
#define OF_EACH_6(X, with, name, t, ...) X(with, name##6, t) OF_EACH_5(X, with, name, __VA_ARGS__)
#define OF_EACH_7(X, with, name, t, ...) X(with, name##7, t) OF_EACH_6(X, with, name, __VA_ARGS__)
#define OF_EACH_8(X, with, name, t, ...) X(with, name##8, t) OF_EACH_7(X, with, name, __VA_ARGS__)
#define OF_EACH_9(X, with, name, t, ...) X(with, name##9, t) OF_EACH_8(X, with, name, __VA_ARGS__)
#define OF_EACH_10(X, with, name, t, ...) X(with, name##10, t) OF_EACH_9(X, with, name, __VA_ARGS__)
#define OF_EACH_11(X, with, name, t, ...) X(with, name##11, t) OF_EACH_10(X, with, name, __VA_ARGS__)
#define OF_EACH_12(X, with, name, t, ...) X(with, name##12, t) OF_EACH_11(X, with, name, __VA_ARGS__)
#define OF_EACH_13(X, with, name, t, ...) X(with, name##13, t) OF_EACH_12(X, with, name, __VA_ARGS__)
#define OF_EACH_14(X, with, name, t, ...) X(with, name##14, t) OF_EACH_13(X, with, name, __VA_ARGS__)
#define OF_EACH_15(X, with, name, t, ...) X(with, name##15, t) OF_EACH_14(X, with, name, __VA_ARGS__)
#define OF_EACH_16(X, with, name, t, ...) X(with, name##16, t) OF_EACH_15(X, with, name, __VA_ARGS__)
#define OF_EACH_17(X, with, name, t, ...) X(with, name##17, t) OF_EACH_16(X, with, name, __VA_ARGS__)
#define OF_EACH_18(X, with, name, t, ...) X(with, name##18, t) OF_EACH_17(X, with, name, __VA_ARGS__)
#define OF_EACH_19(X, with, name, t, ...) X(with, name##19, t) OF_EACH_18(X, with, name, __VA_ARGS__)
#define OF_EACH_20(X, with, name, t, ...) X(with, name##20, t) OF_EACH_19(X, with, name, __VA_ARGS__)
#define OF_EACH_21(X, with, name, t, ...) X(with, name##21, t) OF_EACH_20(X, with, name, __VA_ARGS__)
#define OF_EACH_22(X, with, name, t, ...) X(with, name##22, t) OF_EACH_21(X, with, name, __VA_ARGS__)
#define OF_EACH_23(X, with, name, t, ...) X(with, name##23, t) OF_EACH_22(X, with, name, __VA_ARGS__)
#define OF_EACH_24(X, with, name, t, ...) X(with, name##24, t) OF_EACH_23(X, with, name, __VA_ARGS__)
#define OF_EACH_25(X, with, name, t, ...) X(with, name##25, t) OF_EACH_24(X, with, name, __VA_ARGS__)
#define OF_EACH_26(X, with, name, t, ...) X(with, name##26, t) OF_EACH_25(X, with, name, __VA_ARGS__)
#define OF_EACH_27(X, with, name, t, ...) X(with, name##27, t) OF_EACH_26(X, with, name, __VA_ARGS__)
#define OF_EACH_28(X, with, name, t, ...) X(with, name##28, t) OF_EACH_27(X, with, name, __VA_ARGS__)
#define OF_EACH_29(X, with, name, t, ...) X(with, name##29, t) OF_EACH_28(X, with, name, __VA_ARGS__)
#define OF_EACH_30(X, with, name, t, ...) X(with, name##30, t) OF_EACH_29(X, with, name, __VA_ARGS__)
#define OF_EACH_31(X, with, name, t, ...) X(with, name##31, t) OF_EACH_30(X, with, name, __VA_ARGS__)
#define OF_EACH_32(X, with, name, t, ...) X(with, name##32, t) OF_EACH_31(X, with, name, __VA_ARGS__)
#define OF_EACH_33(X, with, name, t, ...) X(with, name##33, t) OF_EACH_32(X, with, name, __VA_ARGS__)
#define OF_EACH_34(X, with, name, t, ...) X(with, name##34, t) OF_EACH_33(X, with, name, __VA_ARGS__)
#define OF_EACH_35(X, with, name, t, ...) X(with, name##35, t) OF_EACH_34(X, with, name, __VA_ARGS__)
#define OF_EACH_36(X, with, name, t, ...) X(with, name##36, t) OF_EACH_35(X, with, name, __VA_ARGS__)
#define OF_EACH_37(X, with, name, t, ...) X(with, name##37, t) OF_EACH_36(X, with, name, __VA_ARGS__)
#define OF_EACH_38(X, with, name, t, ...) X(with, name##38, t) OF_EACH_37(X, with, name, __VA_ARGS__)
#define OF_EACH_39(X, with, name, t, ...) X(with, name##39, t) OF_EACH_38(X, with, name, __VA_ARGS__)
#define OF_EACH_40(X, with, name, t, ...) X(with, name##40, t) OF_EACH_39(X, with, name, __VA_ARGS__)
#define OF_EACH_41(X, with, name, t, ...) X(with, name##41, t) OF_EACH_40(X, with, name, __VA_ARGS__)
#define OF_EACH_42(X, with, name, t, ...) X(with, name##42, t) OF_EACH_41(X, with, name, __VA_ARGS__)
#define OF_EACH_43(X, with, name, t, ...) X(with, name##43, t) OF_EACH_42(X, with, name, __VA_ARGS__)
#define OF_EACH_44(X, with, name, t, ...) X(with, name##44, t) OF_EACH_43(X, with, name, __VA_ARGS__)
#define OF_EACH_45(X, with, name, t, ...) X(with, name##45, t) OF_EACH_44(X, with, name, __VA_ARGS__)
#define OF_EACH_46(X, with, name, t, ...) X(with, name##46, t) OF_EACH_45(X, with, name, __VA_ARGS__)
#define OF_EACH_47(X, with, name, t, ...) X(with, name##47, t) OF_EACH_46(X, with, name, __VA_ARGS__)
#define OF_EACH_48(X, with, name, t, ...) X(with, name##48, t) OF_EACH_47(X, with, name, __VA_ARGS__)

#endif
