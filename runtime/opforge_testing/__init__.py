"""The harness that the generated parity tests run on. docs/testing.md says what it checks.

It has no public interface. It needs pytest, so `import opforge` never loads it.
"""

from opforge_testing.checks.applicable import checks_of
from opforge_testing.description import Example, Op, Parameter
from opforge_testing.groups import checks_for
from opforge_testing.inputs.forms import forms_of
from opforge_testing.notation import program

__all__ = ["Example", "Op", "Parameter", "checks_for", "checks_of", "forms_of", "program"]
