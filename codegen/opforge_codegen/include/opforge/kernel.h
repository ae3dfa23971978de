/* What a generated kernel file includes: the primitives on every dtype, and its table's name. */
#ifndef OPFORGE_GENERATED_KERNEL_H
#define OPFORGE_GENERATED_KERNEL_H

#include "abi.h"
#include "care.h"
#include "complex.h"
#include "integer.h"
#include "primitives.h"
#include "split_complex.h"
#include "whole_vectors.h"
#include "wide.h"

/* A file is compiled once for each instruction set, with OF_TARGET set to its name. */
#define OF_JOIN_(op, target) of_loops_##target##_##op
#define OF_JOIN(op, target) OF_JOIN_(op, target)
#define OF_LOOPS(suffixed_op) OF_JOIN(suffixed_op, OF_TARGET)

#endif
