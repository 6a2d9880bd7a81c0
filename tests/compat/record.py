"""Record what the real FastDeploy prints for each program here.

python tests/compat/record.py FASTDEPLOY_PYTHON TEST_DATA_FOLDER [PROGRAM ...]
"""

import json
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    python, data, *names = sys.argv[1:]
    here = Path(__file__).parent
    for program in sorted(here.glob("programs/*.py")):
        if names and program.stem not in names:
            continue
        output = subprocess.check_output([python, program, data], text=True)
        text = output.rpartition("RECORD")[2].splitlines()[0]
        record = json.loads(text, parse_float=lambda number: round(float(number), 4))
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
        (here / "recorded" / f"{program.stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
