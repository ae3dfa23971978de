"""The generator behind the `opforge` command. Only a plug-in's `load_registration` is public.

    spec/      YAML -> model.Pack, keeping every position
    language/  expressions -> graphs -> typed scalar functions, or tensor code
    analysis/  a pack -> one Plan per op: dtypes, kernels, gradients, saved values
    emit/      plans -> files, through templates/
    backends/  a plug-in device's YAML -> its registration
    releases/  manifests -> support tables, and differences
    writer     files -> disk, only where they changed

Nothing here imports the runtime or a generated pack in order to generate, runs text from a spec,
or knows an op by name.
"""
