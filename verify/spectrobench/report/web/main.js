// The views, in the order of the page.

import { answer, filters, navigation } from "report/answer.js";
import { openCase } from "report/case.js";
import { data } from "report/data.js";
import { gates } from "report/gate.js";
import { history } from "report/history.js";
import { speed } from "report/speed.js";
import { devices, time } from "report/time.js";
import { benchmarks, verification } from "report/verification.js";

const ofRuns = data.runs.length ? [speed, history, time, devices, verification, benchmarks] : [];
for (const view of [answer, filters, ...ofRuns, gates, navigation, openCase]) view();
document.body.classList.add("ready");
