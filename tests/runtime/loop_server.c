/* Runs generated loops where there is no Python. EACH_OP(X) lists the ops.

   Reads "name elements inputs outputs", each operand's bytes, and then the inputs' data.
   Writes the outputs' data. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opforge/abi.h"

#define DECLARE(op) extern const of_op_loops of_loops_baseline_##op;
#define ADDRESS(op) &of_loops_baseline_##op,
EACH_OP(DECLARE)
static const of_op_loops *const ops[] = {EACH_OP(ADDRESS) NULL};

static of_loop find(const char *name)
{
    for (int i = 0; ops[i]; i++)
        for (const of_named_loop *each = ops[i]->loops; each->name; each++)
            if (strcmp(each->name, name) == 0)
                return each->loop;
    exit(2);
}

int main(void)
{
    char name[200], *operands[64];
    size_t bytes[64];
    int n, inputs, outputs;
    while (scanf("%199s %d %d %d", name, &n, &inputs, &outputs) == 4) {
        for (int i = 0; i < inputs + outputs; i++)
            if (scanf("%zu", &bytes[i]) != 1 || !(operands[i] = malloc(bytes[i])))
                return 3;
        getchar();
        for (int i = 0; i < inputs; i++)
            if (fread(operands[i], 1, bytes[i], stdin) != bytes[i])
                return 4;
        find(name)(n, operands);
        for (int i = 0; i < inputs + outputs; i++) {
            if (i >= inputs)
                fwrite(operands[i], 1, bytes[i], stdout);
            free(operands[i]);
        }
    }
    return 0;
}
