// Several jobs side by side, as a table and a plot.

import { at, download, json, text } from "./api.js";
import { FORMATS } from "./result.js";
import { title } from "./spec.js";
import { Badge, Problem, short, useAnswer, useErrors } from "./ui.js";
import { html, useEffect, useRef, useState } from "./vendor/preact.js";

export function Compare({ ids }) {
  const [options, setOptions] = useState({ stars: false, labels: false, digits: "" });
  const [error, guard] = useErrors();
  const heading = useRef();
  const query = new URLSearchParams(Object.entries({ jobs: ids.join(","), ...options }).filter(([, value]) => value));
  const path = (format) => `tables?${query}&format=${format}`;
  const table = useAnswer(() => text(path("html")), [ids], `${query}`);
  const jobs = useAnswer(() => Promise.all(ids.map((id) => json(at("jobs", id)))), [ids]).value;
  useEffect(() => {
    heading.current.focus();
    heading.current.scrollIntoView();
  }, [jobs]);
  const outcomes = [...new Set(jobs?.map((job) => job.spec.outcome))];
  const name = `${outcomes.slice(0, 3).join("-")}-${ids.length}-jobs-${ids.at(-1).slice(-6)}`;
  const box = (option, label) => html`<label class="check"><input type="checkbox" checked=${options[option]} onChange=${({ target }) => setOptions({ ...options, [option]: target.checked })} /> ${label}</label>`;

  return html`<section id="comparison" class="card">
    <h2 ref=${heading} tabindex="-1">Side by side</h2>
    <${Problem} error=${error ?? table.error} />
    ${table.value && outcomes.map((outcome) => html`<${Plot} jobs=${jobs} outcome=${outcome} />`)}
    <div class="row">
      ${box("stars", "Stars")} ${box("labels", "The file's labels")}
      <label>Decimals <input type="number" min="0" max="8" value=${options.digits} onInput=${({ target }) => setOptions({ ...options, digits: target.value })} /></label>
      ${Object.entries(FORMATS).map(([format, [label, ending]]) => html`<button type="button" onClick=${guard(() => download(path(format), `${name}.${ending}`))}>${label}</button>`)}
    </div>
    ${/* The service escapes every name in it. */ table.value && html`<div dangerouslySetInnerHTML=${{ __html: table.value }} />`}
  </section>`;
}

// The stack's intervals for one outcome. A weak one may mislead, so it does not set the scale.
function Plot({ jobs, outcome }) {
  const rows = jobs.flatMap((job, at) => (job.spec.outcome !== outcome ? [] : job.result?.headline ?? [{ status: "collapsed", treatment: job.spec.treatments.join(", ") }])
    .map((row) => ({ ...row, ...row.confidence_interval, label: `(${at + 1}) ${title({ ...job.spec, treatments: [row.treatment] })}`, id: job.id, model: job.spec.model })));
  const drawn = rows.filter(({ lower, upper }) => lower != null && upper != null);
  const sound = drawn.filter(({ status }) => status === "identified");
  const ends = [0, ...(sound.length ? sound : drawn).flatMap(({ lower, upper }) => [lower, upper])];
  const [left, right] = [Math.min(...ends), Math.max(...ends)];
  const x = (value) => `${Math.min(Math.max(8 + (84 * (value - left)) / (right - left || 1), 0), 100)}%`;
  return html`<figure class="plot" aria-label="Each job's estimate and interval">
    ${rows.map((row) => html`<div>
        <a href="#/jobs/${row.id}">${row.label}</a> ${row.status !== "identified" && html`<${Badge} status=${row.status} />`} ${row.poor_fit && html`<${Badge} status="poor fit" />`}
        ${drawn.includes(row) && html`<small>${row.model}: ${short(row.estimate)} [${short(row.lower)}, ${short(row.upper)}]</small>`}
      </div>
      <svg class=${row.status} role="img" aria-label=${row.label}>
        <line class="zero" x1=${x(0)} x2=${x(0)} y1="0" y2="100%" />
        ${drawn.includes(row) && html`<line x1=${x(row.lower)} x2=${x(row.upper)} y1="50%" y2="50%" /><circle cx=${x(row.estimate)} cy="50%" r="5" />`}
      </svg>`)}
    <div /><svg class="axis" aria-hidden="true">${[...new Set([left, 0, right])].filter((tick) => !tick || Math.abs(tick) > (right - left) / 8)
      .map((tick) => html`<text x=${x(tick)} y="14">${short(tick, 2)}</text>`)}</svg>
  </figure>`;
}
