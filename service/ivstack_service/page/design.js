// The form that describes a study, to and from a spec.

import { curl } from "./api.js";

const ROLES = { unused: "", outcome: "outcome", treatment: "treatments", instrument: "instruments", control: "controls", "fixed effect": "fixed_effects" };

export const $ = (id) => document.getElementById(id);

// Children are appended as text, never parsed as HTML.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

let columns = [];
let forbidden = [];
let loaded = {}; // Keeps the fields of an earlier job that the form does not show.

const withRole = (field) => columns.filter(({ role }) => role.value === field).map(({ name }) => name);

export function showDesign(dataset, spec = {}) {
  loaded = { ...spec, dataset_id: dataset.id };
  forbidden = spec.forbidden_interactions ?? [];
  const derived = Object.entries(spec.derived ?? {}).map(([name, expression]) => ({ name, expression }));
  columns = [...dataset.columns, ...derived].map((column) => columnRow(column, spec));
  $("columns").replaceChildren(...columns.map(({ row }) => row));
  const [cluster, cluster2] = [spec.cluster].flat();
  for (const [id, chosen] of Object.entries({ cluster, cluster2, weights: spec.weights })) {
    const names = new Set([...columns.map(({ name }) => name), ...(chosen ? [chosen] : [])]);
    $(id).replaceChildren(new Option("none", ""), ...[...names].map((name) => new Option(name, name, false, name === chosen)));
  }
  $("folds").value = spec.folds ?? 5;
  $("unconstrained").checked = Boolean(spec.checks?.unconstrained);
  $("placebo").checked = Boolean(spec.checks?.placebo);
  $("dataset").textContent = `${dataset.filename || "Inline data"}: ${dataset.rows.toLocaleString()} rows, ${dataset.columns.length} columns.`;
  $("design").hidden = false;
  refresh();
}

function columnRow({ name, label, type, missing, distinct, expression }, spec) {
  const options = Object.entries(ROLES).map(
    ([label, field]) => new Option(label, field, false, [spec[field]].flat().includes(name)),
  );
  const role = element("select", { ariaLabel: `Role of ${name}` }, ...options);
  const checked = Boolean(spec.categorical?.includes(name));
  const category = element("input", { type: "checkbox", ariaLabel: `${name} is a category`, checked });
  const facts = expression ?? `${label ? `${label}: ` : ""}${type}, ${distinct.toLocaleString()}\u00a0values${missing ? `, ${missing.toLocaleString()}\u00a0missing` : ""}`;
  const heading = element("th", { scope: "row" }, name, element("small", {}, facts));
  const row = element("tr", {}, heading, element("td", {}, role), element("td", {}, category));
  return { name, role, category, row };
}

// A set follows its controls: it is left out of the spec only while fewer than two are controls.
const activeSets = () =>
  forbidden.map((names) => names.filter((name) => withRole("controls").includes(name)));

function currentSpec() {
  const controls = withRole("controls");
  const clusters = [$("cluster").value, $("cluster2").value].filter(Boolean);
  const combinations = (loaded.fixed_effects ?? []).filter((effect) => !columns.some(({ name }) => name === effect));
  const placeboColumns = (loaded.checks?.placebo?.columns ?? []).filter((name) => controls.includes(name));
  return {
    ...loaded,
    outcome: withRole("outcome")[0],
    treatments: withRole("treatments"),
    instruments: withRole("instruments"),
    controls,
    categorical: columns.filter(({ category }) => category.checked && !category.disabled).map(({ name }) => name),
    forbidden_interactions: activeSets().filter((names) => names.length > 1),
    folds: Number($("folds").value),
    fixed_effects: [...withRole("fixed_effects"), ...combinations],
    cluster: clusters.length > 1 ? clusters : (clusters[0] ?? null),
    weights: $("weights").value || null,
    checks: {
      unconstrained: $("unconstrained").checked,
      placebo: $("placebo").checked ? { columns: placeboColumns } : null,
    },
  };
}

export function readSpec() {
  const spec = currentSpec();
  if (withRole("outcome").length !== 1 || !spec.treatments.length || !(spec.instruments.length || ["plr", "ate", "att"].includes(spec.model))) {
    throw new Error("Choose one outcome, at least one treatment and at least one instrument.");
  }
  return spec;
}

function refresh() {
  const controls = withRole("controls");
  for (const { role, category } of columns) category.disabled = !["controls", "instruments"].includes(role.value);
  for (const [at, select] of [$("first"), $("second")].entries()) {
    const chosen = controls.includes(select.value) && select.length > 1 ? select.value : controls[at];
    select.replaceChildren(...controls.map((name) => new Option(name, name, false, name === chosen)));
  }
  $("forbid").disabled = controls.length < 2 || $("first").value === $("second").value;
  $("pairs").replaceChildren(...activeSets().flatMap((names, at) => (names.length > 1 ? [setItem(names, at)] : [])));
  $("curl").textContent = curl({ ...currentSpec(), outcome: withRole("outcome")[0] ?? "" });
}

function setItem(names, at) {
  const onclick = () => {
    forbidden = forbidden.toSpliced(at, 1);
    refresh();
    $("first").focus();
  };
  const remove = element("button", { type: "button", ariaLabel: `Remove ${names.join(" and ")}`, onclick }, "Remove");
  return element("li", {}, names.join(" × "), remove);
}

$("design").addEventListener("change", refresh);
$("forbid").addEventListener("click", () => {
  const pair = [$("first").value, $("second").value];
  if (!forbidden.some((names) => pair.every((name) => names.includes(name)))) forbidden = [...forbidden, pair];
  refresh();
});
