#!/usr/bin/env bash
# The CUDA tests, then the default and crossover suites. Leaves gpu-check.tar.gz, whichever of them fails.
set -u
root=$PWD out=$PWD/gpu-check status=0
needs='import asv, filelock, jinja2, json5, plotly, psutil, pydantic, pytest, scipy, soundfile, tabulate, tqdm, yaml
import importlib.util as u; assert u.find_spec("torch") and u.find_spec("torchaudio")'
python=$(command -v "$PYTHON")
if ! "$python" -c "$needs" 2>/dev/null; then
  python=$root/.venv/bin/python
  "$python" -c "$needs" 2>/dev/null || "$MAKE" .venv/installed-test || exit
fi
if ! "$python" -c 'import torch; raise SystemExit(not torch.cuda.is_available())'; then
  echo "gpu-check: the torch of $python sees no CUDA device. Without one, use make run." >&2
  exit 4
fi

# This checkout in the wheel's layout: no build tool, network or git history is needed to import it.
rm -rf "$out" && mkdir -p "$out"
package=$(mktemp -d) && trap 'rm -rf "$package"' EXIT
cp -r verify/spectrobench "$package" && cp -r benchmarks configs "$package/spectrobench"
export PYTHONPATH=$package${PYTHONPATH:+:$PYTHONPATH}
export ASV_PYTHONPATH=$PYTHONPATH

step() {  # name, then the command
  "${@:2}" 2>&1 | tee "$out/$1.log"
  local code=${PIPESTATUS[0]}
  [ "$status" != 0 ] || status=$code
}
step tests "$python" -m pytest -m cuda -s -rs --junitxml "$out/tests.xml" tests/test_cuda.py
cd "$out" || exit
for suite in default crossover; do
  step "$suite" "$python" -m spectrobench run "$suite" --rounds 1 --require cuda --json "$suite.json"
done
cd "$root" && tar -czf gpu-check.tar.gz gpu-check && echo "Results: gpu-check.tar.gz"
exit "$status"
