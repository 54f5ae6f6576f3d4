// Computes a clip's complex spectrogram with Meyda, for the `ports` suite.
// Usage: node meyda_spectrum.js INPUT.raw OUTPUT.raw N_FFT HOP_LENGTH
const fs = require("node:fs");
const path = require("node:path");

const NOT_INSTALLED = 127; // the status with which a shell reports a missing program

// This script runs inside the installed package, so it also looks where the user started spectrobench, and where
// `make test` installs Meyda. Node adds the parents of each folder, and NODE_PATH.
function loadMeyda() {
  const folders = [process.env.OLDPWD, process.env.PWD, __dirname, path.join(__dirname, "../.venv")].filter(Boolean);
  try {
    return require(require.resolve("meyda", { paths: folders }));
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
    console.error("Meyda is not installed. Run `npm install meyda` in the folder where you run spectrobench.");
    process.exit(NOT_INSTALLED);
  }
}

const [inputPath, outputPath, ...sizes] = process.argv.slice(2);
const [nFft, hopLength] = sizes.map(Number);
const samples = new Float32Array(new Uint8Array(fs.readFileSync(inputPath)).buffer);

const Meyda = loadMeyda();
Meyda.bufferSize = nFft;

// Each frame is written as pairs of a real and an imaginary part, from 0 Hz to the Nyquist frequency.
const values = [];
for (let start = 0; start + nFft <= samples.length; start += hopLength) {
  const { real, imag } = Meyda.extract("complexSpectrum", samples.subarray(start, start + nFft));
  for (let bin = 0; bin <= nFft / 2; bin++) values.push(real[bin], imag[bin]);
}
fs.writeFileSync(outputPath, Float32Array.from(values));
