// From data to report: what each button does.

import { json, key, request } from "./api.js";
import { $, element, readSpec, showDesign } from "./design.js";

let current = null; // The job on show.
let lastListed = null;

// Wraps an event handler so that its error is shown, and a refused key is asked for again.
const guarded = (action) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  $("error").hidden = true;
  try {
    await action(event);
  } catch (error) {
    Object.assign($("error"), { textContent: error.message, hidden: false });
    if (error.status === 401) askForKey(true);
  }
};

function askForKey(asking) {
  $("sign-in").hidden = !asking;
  document.querySelector("main").hidden = asking;
  if (asking) $("key").focus();
}

async function upload() {
  const [file] = $("file").files;
  if (!file) return;
  const body = new FormData();
  body.append("file", file);
  if ($("sheet").value) body.append("sheet", $("sheet").value);
  $("design").hidden = true;
  $("dataset").textContent = `Reading ${file.name}…`;
  try {
    showDesign(await json("datasets", { method: "POST", body }));
  } catch (error) {
    $("dataset").textContent = `${file.name} was not read.`;
    $("sheet-field").hidden = error.code !== "sheet_needed";
    if ($("sheet-field").hidden) $("file").value = ""; // So that the mended file can be picked again.
    throw error;
  }
}

async function useExample() {
  const { paths } = await json("openapi.json");
  const [spec] = paths["/jobs"].post.requestBody.content["application/json"].schema.examples;
  showDesign(await json(`datasets/${spec.dataset_id}`), spec);
}

async function run(spec) {
  const headers = { "Content-Type": "application/json" };
  $("run").disabled = $("cure").disabled = true;
  const job = await json("jobs", { method: "POST", headers, body: JSON.stringify(spec) }).finally(() => {
    $("run").disabled = $("cure").disabled = false;
  });
  await follow(job);
}

async function follow(job) {
  current = job;
  $("job").hidden = false;
  $("finished").hidden = $("cure").hidden = true;
  $("job").focus();
  await listJobs();
  while (current === job && !job.finished_at) {
    $("running").hidden = false;
    Object.assign($("progress"), { value: job.progress.done, max: job.progress.total });
    $("status").textContent = job.notice ?? (job.status === "queued" ? "Queued." : "Fitting…");
    try {
      Object.assign(job, await json(`jobs/${job.id}`, { headers: { Prefer: "wait=1" } }));
    } catch (error) {
      if (error.status !== 503) throw error;
      job.notice = `${error.message} Still trying.`;
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
  const report = job.result && (await (await request(`jobs/${job.id}/report`)).text());
  if (current !== job) return;
  $("running").hidden = true;
  $("status").textContent = report ? `Verdict: ${job.verdict}.` : `The job ended as ${job.status}. ${job.error?.detail ?? ""}`;
  if (report) {
    const sets = job.result.verdict.suggested_forbidden_interactions;
    $("cure").textContent = `Rerun, keeping apart ${sets.map((names) => names.join(" × ")).join(", ")}`;
    $("cure").hidden = !sets.length;
    $("finished").hidden = false;
    $("report").srcdoc = report;
  }
  $("job").scrollIntoView();
  await listJobs();
}

// The data set of an earlier job may have been deleted since; its result still stands.
async function showDesignOf(spec) {
  const dataset = await json(`datasets/${spec.dataset_id}`).catch(() => null);
  if (dataset) showDesign(dataset, spec);
}

async function listJobs(after) {
  const page = await json(after ? `jobs?after=${after}` : "jobs");
  const items = page.data.map(({ id, spec, status, verdict, created_at }) => {
    const title = `${spec.treatments.join(", ")} on ${spec.outcome}: ${verdict ?? status}`;
    const onclick = guarded(async () => {
      await showDesignOf(spec);
      await follow(await json(`jobs/${id}`));
    });
    const text = element("span", {}, title, element("small", {}, new Date(created_at).toLocaleString()));
    return element("li", {}, element("button", { type: "button", ariaLabel: `Open ${title}`, onclick }, "Open"), text);
  });
  $("jobs")[after ? "append" : "replaceChildren"](...items);
  $("more").hidden = !page.has_more;
  lastListed = page.data.at(-1)?.id;
}

async function download({ target: { dataset } }) {
  if (!dataset.path) return;
  const href = URL.createObjectURL(await (await request(`jobs/${current.id}/${dataset.path}`)).blob());
  element("a", { href, download: dataset.file }).click();
  URL.revokeObjectURL(href);
}

function fitReport() {
  const content = $("report").contentDocument.documentElement;
  if (content) $("report").style.height = `${content.offsetHeight + 2}px`;
}

async function start() {
  const asking = (await json("healthz")).needs_key && !key.get();
  if (!asking) await listJobs();
  askForKey(asking);
}

$("sign-in").onsubmit = guarded(() => {
  key.set($("key").value.trim());
  return start();
});
$("file").onchange = guarded(() => {
  $("sheet").value = "";
  return upload();
});
$("sheet").onchange = guarded(upload);
$("example").onclick = guarded(useExample);
$("design").onsubmit = guarded(() => run(readSpec()));
$("cancel").onclick = guarded(() => request(`jobs/${current.id}/cancel`, { method: "POST" }));
$("cure").onclick = guarded(async () => {
  const spec = { ...current.spec, forbidden_interactions: current.result.verdict.suggested_forbidden_interactions };
  await showDesignOf(spec);
  await run(spec);
});
$("downloads").onclick = guarded(download);
$("more").onclick = guarded(() => listJobs(lastListed));
$("report").onload = () => {
  fitReport();
  if (current) $("job").scrollIntoView();
};
window.onresize = fitReport;
guarded(start)();
