"""Decodes the golden archives that are named, or all that need no download. It needs only bfnzip itself."""

import os
import sys

import golden

JOBS = int(os.environ.get("OMP_NUM_THREADS", 2))

for name in [word for word in sys.argv[1:] if word != "--rewrite"] or golden.OFFLINE:
    data = golden.original(name, jobs=JOBS)
    print(name, golden.rewritten(name, data, jobs=JOBS) if "--rewrite" in sys.argv else "OK", flush=True)
