/* The operand lists of loops.h, such as OF_TAKES(f32, i64), and what a loop does with each. */
#ifndef OPFORGE_OPERANDS_H
#define OPFORGE_OPERANDS_H

#include "complex.h"
#include "each.h"

/* A list is the macro that walks it, a stem for its arrays' names, and its dtypes. One of results
   starts with how the function hands them over. */
#define OF_TAKES(...) (OF_EACH, in, __VA_ARGS__)
#define OF_TAKES_NOTHING (OF_DISCARD, in, void)
#define OF_RETURNS(dtype) (OF_CALL_AND_STORE, (OF_EACH, out, dtype))
#define OF_WRITES(...) (OF_CALL_WITH_POINTERS, (OF_EACH, out, __VA_ARGS__))

/* X(with, array, dtype) for each array of a list. */
#define OF_INPUTS(X, with, takes) OF_WALK(X, with, OF_UNPACK takes)
#define OF_OUTPUTS(X, with, gives) OF_INPUTS(X, with, OF_SECOND gives)
#define OF_WALK(...) OF_WALK_EXPANDED(__VA_ARGS__)
#define OF_WALK_EXPANDED(X, with, walker, ...) walker(X, with, __VA_ARGS__)

/* of_DTYPE is a value's type, and of_stored_DTYPE what an array of them is made of. */
#define OF_DEFINE_OPERAND(dtype, type, stored)                                                     \
    typedef type of_##dtype;                                                                       \
    typedef stored of_stored_##dtype;                                                              \
    OF_INLINE type of_load_##dtype(const stored *array, ptrdiff_t i) { return array[i]; }          \
    OF_INLINE type of_apart_##dtype(type x) { return x; }                                          \
    OF_INLINE void of_store_##dtype(stored *array, ptrdiff_t i, type x) { array[i] = x; }

OF_DEFINE_OPERAND(b, bool, uint8_t) /* any byte but 0 is true */
OF_DEFINE_OPERAND(i8, int8_t, int8_t)
OF_DEFINE_OPERAND(i16, int16_t, int16_t)
OF_DEFINE_OPERAND(i32, int32_t, int32_t)
OF_DEFINE_OPERAND(i64, int64_t, int64_t)
OF_DEFINE_OPERAND(u8, uint8_t, uint8_t)
OF_DEFINE_OPERAND(u16, uint16_t, uint16_t)
OF_DEFINE_OPERAND(u32, uint32_t, uint32_t)
OF_DEFINE_OPERAND(u64, uint64_t, uint64_t)
OF_DEFINE_OPERAND(f32, float, float)
OF_DEFINE_OPERAND(f64, double, double)
#define OF_DEFINE_DOUBLED_OPERAND(dtype, part)                                                     \
    typedef part of_stored_##dtype;                                                                \
    OF_INLINE of_##dtype of_load_##dtype(const part *array, ptrdiff_t i)                           \
    {                                                                                              \
        return (of_##dtype){array[2 * i], array[2 * i + 1]};                                       \
    }                                                                                              \
    OF_INLINE of_##dtype of_apart_##dtype(of_##dtype x) { return x; }                              \
    OF_INLINE void of_store_##dtype(part *array, ptrdiff_t i, of_##dtype x)                        \
    {                                                                                              \
        array[2 * i] = x.hi, array[2 * i + 1] = of_unfused(x.lo);                                  \
    }
OF_DEFINE_DOUBLED_OPERAND(f32x2, float) /* only between a kernel's stages */
OF_DEFINE_DOUBLED_OPERAND(f64x2, double)
typedef float of_stored_c64;
typedef double of_stored_c128;

/* Where both parts of a result end in like operations, as in a product, GCC puts them in one vector,
   and so computes all that they share twice; and a third time to find the rare elements. This makes
   them unlike. A short function, such as a sum, is faster without it. */
OF_INLINE of_c64 of_apart_c64(of_c64 z) { return (of_c64){z.re, of_unfused(z.im)}; }
OF_INLINE of_c128 of_apart_c128(of_c128 z) { return (of_c128){z.re, of_unfused(z.im)}; }

/* Declarations, which take the next of the loop's `operands`. */
#define OF_DECLARE_ARRAY(qualifier, array, dtype)                                                  \
    qualifier of_stored_##dtype *array = (of_stored_##dtype *)*operands++;
#define OF_DECLARE_INPUTS(takes) OF_INPUTS(OF_DECLARE_ARRAY, const, takes)
#define OF_DECLARE_OUTPUTS(gives) OF_OUTPUTS(OF_DECLARE_ARRAY, , gives)

/* Arguments, each with a comma before it. */
#define OF_LOAD(index, array, dtype) , of_load_##dtype(array, index)
#define OF_ADDRESS_OF_VALUE(with, array, dtype) , &array##_value

/* Calls the function, and stores its results as element i. The arguments start with a comma. */
#define OF_STEP(...) OF_STEP_WITH(OF_STORE, __VA_ARGS__)
#define OF_STEP_WITH(store, function, gives, ...) OF_FIRST gives(store, function, gives, __VA_ARGS__)
#define OF_CALL(function, ...) function(OF_REST(__VA_ARGS__))
#define OF_STORE(call, array, dtype) of_store_##dtype(array, i, call);
#define OF_STORE_APART(call, array, dtype) of_store_##dtype(array, i, of_apart_##dtype(call));
#define OF_CALL_AND_STORE(store, function, gives, ...)                                             \
    OF_OUTPUTS(store, OF_CALL(function, __VA_ARGS__), gives)
#define OF_DECLARE_VALUE(with, array, dtype) of_##dtype array##_value;
#define OF_STORE_VALUE(store, array, dtype) store(array##_value, array, dtype)
#define OF_CALL_WITH_POINTERS(store, function, gives, ...)                                         \
    OF_OUTPUTS(OF_DECLARE_VALUE, , gives)                                                          \
    OF_CALL(function, __VA_ARGS__ OF_OUTPUTS(OF_ADDRESS_OF_VALUE, , gives));                       \
    OF_OUTPUTS(OF_STORE_VALUE, store, gives)

/* Terms of a sum, and items of an initialiser. */
#define OF_PLUS_ONE(with, array, dtype) +1
#define OF_PLUS_ITEMSIZE(with, array, dtype) +sizeof(of_##dtype)
#define OF_ITEMSIZE(with, array, dtype) sizeof(of_##dtype),

#endif
