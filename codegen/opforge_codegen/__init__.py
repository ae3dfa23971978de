"""The generator behind the `opforge` command. Only a plug-in's `load_registration` is public.

    spec/      YAML -> the model, keeping every position
    ir/        the model, expression graphs, and typed scalar functions
    passes/    expressions -> graphs -> derivatives -> typed functions -> a plan for each op
    targets/   functions and formulas -> C and Python
    outputs/   plans -> files, through templates/
    build/     files -> disk and the compiler, only where they changed
    releases/  manifests -> support tables, and differences

Nothing here imports the runtime or a generated pack in order to generate, runs text from a spec,
or knows an op by name.
"""
