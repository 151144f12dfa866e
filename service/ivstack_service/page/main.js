// The workbench. Its address names what is shown, and each step of the browser's history keeps its
// own draft of the design, so that Back and reload lose nothing.

import { at, json, key } from "./api.js";
import { Compare } from "./compare.js";
import { Data } from "./data.js";
import { Design } from "./design.js";
import { Jobs, useJobs } from "./jobs.js";
import { Result, useJob } from "./result.js";
import { changed, movedTo, pretty, show, specOf } from "./spec.js";
import { Problem, useAnswer, useErrors } from "./ui.js";
import { html, render, useEffect, useRef, useState } from "./vendor/preact.js";

const DOUBLE_CLICK = 1500; // Milliseconds in which running the same spec again is the same job.

function here() {
  const [, view, id = ""] = location.hash.split("/");
  return { view, id, draft: history.state?.draft };
}

function Workbench({ contract }) {
  const [{ view, id, draft }, setPlace] = useState(here);
  const [changes, setChanges] = useState(0);
  const [ticks, setTicked] = useState(view === "compare" ? id.split(",") : []);
  const [refusal, guard, setRefusal] = useErrors();
  const posted = contract.paths["/jobs"].post.requestBody.content["application/json"].schema;
  const schema = contract.components.schemas[posted.$ref.split("/").at(-1)];
  const lastRun = useRef({});
  const refresh = () => setChanges((before) => before + 1);
  useEffect(() => {
    const moved = () => [setPlace(here()), setRefusal(null)];
    addEventListener("popstate", moved);
    return () => removeEventListener("popstate", moved);
  }, []);

  const listed = useJobs(changes);
  const known = (job) => !listed.value || listed.value.data.some((each) => each.id === job) || (listed.value.has_more && job < listed.value.data.at(-1).id);
  const answer = useJob(view === "jobs" ? id : null, `${changes} ${known(id)}`);
  const original = answer.value ? specOf(answer.value, schema) : null;
  const spec = draft ?? original ?? (view === "data" ? { dataset_id: id } : null);
  const dataset = useAnswer(async () => spec?.dataset_id && json(at("datasets", show(spec.dataset_id))), [spec?.dataset_id], changes);
  const ticked = ticks.filter(known);

  function go(hash, next) {
    history[hash === location.hash ? "replaceState" : "pushState"]({ draft: next }, "", hash);
    setPlace(here());
  }
  function edit(next) {
    setPlace({ view, id, draft: next });
    try {
      history.replaceState({ draft: next }, "");
    } catch {} // Safari limits how often; a later edit saves it.
  }
  const open = (next) => go(`#/data/${encodeURIComponent(show(next.dataset_id))}`, next);
  const start = (next) => [open(next), setRefusal(null)];

  const run = (next) => guard(async () => {
    const body = pretty(next);
    if (body !== lastRun.current.body || Date.now() > lastRun.current.until) {
      lastRun.current = { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    const attempt = Object.assign(lastRun.current, { until: Infinity });
    const headers = { "Content-Type": "application/json", "Idempotency-Key": attempt.key };
    try {
      const job = await json("jobs", { method: "POST", headers, body });
      attempt.until = Date.now() + DOUBLE_CLICK;
      go(`#/jobs/${job.id}`);
      refresh();
    } catch (error) {
      open(next); // An earlier result must not stand under a design that was refused.
      throw error;
    }
  })();

  return html`<main>
    <${Data} chosen=${spec?.dataset_id} choose=${(chosen) => start(movedTo(spec ?? {}, chosen))} deleted=${refresh}
      useExample=${() => start(posted.examples[0])} />
    ${spec && html`<${Design} key=${show(spec.dataset_id) && view + id} schema=${schema} spec=${spec} setSpec=${edit} dataset=${dataset.value} gone=${dataset.error?.status === 404} error=${refusal} run=${() => run(spec)} />`}
    <${Jobs} listed=${listed} shown=${id} ticked=${ticked} setTicked=${setTicked} compare=${() => go(`#/compare/${ticked.join(",")}`, spec)} />
    ${view === "jobs" && html`<${Result} key=${id} answer=${answer} settled=${Boolean(dataset.value ?? dataset.error)} edited=${original && pretty(spec) !== pretty(original)} rerun=${(fields) => run(changed(original, fields))} changed=${refresh}
      deleted=${() => [open(spec), refresh(), document.getElementById("jobs-heading").focus()]} />`}
    ${view === "compare" && html`<${Compare} key=${id} ids=${id.split(",")} />`}
  </main>`;
}

function App() {
  const service = useAnswer(() => Promise.all([json("healthz"), json("openapi.json")]), []);
  const [health, contract] = service.value ?? [];
  const [asking, setAsking] = useState(!key.get());
  const [error, guard, setError] = useErrors();
  const field = useRef();
  const locked = health?.needs_key && asking;
  useEffect(() => {
    addEventListener("key-refused", ({ detail }) => [setAsking(true), setError(detail)]);
  }, []);
  useEffect(() => field.current?.focus(), [locked]);
  const signIn = guard(async () => {
    key.set(field.current.value);
    await json("jobs?limit=1");
    setAsking(false);
  });

  return html`<header>
      <h1>ivstack</h1>
      <p class="grow quiet">Instrumental variables by double machine learning. <a href="docs">API reference</a></p>
      ${health?.needs_key && !asking && html`<button type="button" onClick=${() => setAsking(true)}>Change the key</button>`}
    </header>
    <${Problem} error=${service.error} />
    ${locked && html`<form class="card" onSubmit=${signIn}>
      <h2>This service needs a key</h2>
      <div class="row">
        <label>API key <input ref=${field} type="password" autocomplete="off" required /></label>
        <button class="primary">Use this key</button>
      </div>
      <${Problem} error=${error} />
    </form>`}
    ${contract && !locked && html`<${Workbench} contract=${contract} />`}`;
}

render(html`<${App} />`, document.body);
