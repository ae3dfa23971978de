import sys
from pathlib import Path

# The pickles name classes and hooks in user_program.py.
sys.path.insert(0, str(Path(__file__).parent))

collect_ignore_glob = ["*/pack/*"]
