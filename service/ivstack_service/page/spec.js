// The design as a spec. The form and the JSON editor both work on this one object.

export const ROLES = { outcome: "outcome", treatments: "treatment", instruments: "instrument", controls: "control", fixed_effects: "fixed effect" };

// The JSON editor lets anything into a field, so the form reads each through these.
export const list = (value) => [value ?? []].flat().map(show);
export const record = (value) => (value && typeof value === "object" && !Array.isArray(value) ? value : {});
export const show = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

const isEmpty = (value) => value == null || value === "" || (typeof value === "object" && !Object.keys(value).length);

export const changed = (spec, fields) => Object.fromEntries(Object.entries({ ...spec, ...fields }).filter(([, value]) => !isEmpty(value)));

export const pretty = (spec) => `{\n${Object.entries(spec).map(([name, value]) => `  ${JSON.stringify(name)}: ${JSON.stringify(value)}`).join(",\n")}\n}`;

// A job's resolved spec without its defaults. A preset is sized to the design anew.
export function specOf(job, schema) {
  const spec = { ...job.spec, learners: job.preset ?? job.spec.learners };
  return changed({}, Object.fromEntries(Object.entries(spec).filter(([name, value]) => show(value) !== show(schema.properties[name]?.default))));
}

export function withRole(spec, names, role) {
  const without = (value) => list(value).filter((name) => !names.includes(name));
  const roles = Object.fromEntries(Object.keys(ROLES).map((field) => [field, [...without(spec[field]), ...(field === role ? names : [])]]));
  const next = changed(spec, { ...roles, outcome: roles.outcome.at(-1) });
  const forbidden = sets(spec).map((set) => (role === "controls" ? set : without(set))).filter((set) => set.length > 1);
  return changed(next, {
    categorical: ["controls", "instruments", "treatments"].includes(role) ? spec.categorical : without(spec.categorical),
    forbidden_interactions: forbidden,
  });
}

export const sets = (spec) => [spec.forbidden_interactions ?? []].flat().map(list);

// The whole design if the new data have its columns; or else the roles of those that they have.
export function movedTo(spec, dataset) {
  const known = new Set(dataset.columns.map(({ name }) => name));
  const named = Object.keys(ROLES).flatMap((field) => list(spec[field])).filter((name) => !(name in record(spec.derived)));
  const missing = named.filter((name) => !known.has(name) && !name.split(/[\^[\]]|, /).filter(Boolean).every((part) => known.has(part)));
  if (!missing.length) return { ...spec, dataset_id: dataset.id };
  const kept = Object.fromEntries([...Object.keys(ROLES), "categorical"].map((field) => [field, list(spec[field]).filter((name) => known.has(name))]));
  return changed({ dataset_id: dataset.id, model: spec.model }, { ...kept, outcome: kept.outcome[0] });
}

export const title = (spec) => `${spec.treatments.join(", ")} on ${spec.outcome}`;

export function summary({ spec, preset }) {
  const some = (names) => (names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : names.join(", "));
  const parts = [
    spec.model,
    spec.instruments.length && `by way of ${some(spec.instruments)}`,
    spec.controls.length && `given ${some(spec.controls)}`,
    spec.fixed_effects.length && `within ${some(spec.fixed_effects)}`,
    spec.forbidden_interactions.length && "constrained",
    spec.cluster && `clustered by ${list(spec.cluster).join(" and ")}`,
    spec.weights && `weighted by ${spec.weights}`,
    spec.where && `where ${spec.where}`,
    Object.keys(spec.subset).length && `subset ${show(spec.subset)}`,
    spec.by && `by ${spec.by}`,
    preset !== "auto" && (preset ?? some(spec.learners.map(({ name }) => name))),
  ];
  return parts.filter(Boolean).join(" · ");
}
