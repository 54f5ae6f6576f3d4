// Builds the views, in the order of the page.

import { answer, filters } from "report/answer.js";
import { caseDialog } from "report/case.js";
import { data } from "report/data.js";
import { gates } from "report/gate.js";
import { history } from "report/history.js";
import { position } from "report/position.js";
import { speed } from "report/speed.js";
import { devices, streams, time } from "report/time.js";
import { benchmarks, verification } from "report/verification.js";

answer();
filters();
if (data.runs.length > 0) {
  speed();
  history();
  time();
  streams();
  devices();
  verification();
  benchmarks();
}
gates();
position();
caseDialog();
document.body.classList.add("ready");
