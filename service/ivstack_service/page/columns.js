// The data's columns: a preview of each, and its role.

import { ROLES, changed, list, withRole } from "./spec.js";
import { count, short } from "./ui.js";
import { html, useState } from "./vendor/preact.js";

const MOST_SHOWN = 300;

export function Columns({ columns, spec, setSpec }) {
  const [search, setSearch] = useState("");
  const words = search.trim().toLowerCase();
  const found = columns.filter(({ name, label }) => `${name} ${label ?? ""}`.toLowerCase().includes(words));
  const roles = new Map(Object.keys(ROLES).reverse().flatMap((field) => list(spec[field]).map((name) => [name, field])));
  const unused = found.map(({ name }) => name).filter((name) => !roles.has(name));
  const categorical = list(spec.categorical);
  const toggle = (name, on) => setSpec(changed(spec, { categorical: on ? [...categorical, name] : categorical.filter((each) => each !== name) }));

  return html`<div class="row">
      <label class="grow">Search the columns <input type="search" value=${search} onInput=${({ target }) => setSearch(target.value)}
        onKeyDown=${(event) => event.key === "Enter" && event.preventDefault()} /></label>
      ${words && unused.length > 1 && html`<button type="button" onClick=${() => setSpec(withRole(spec, unused, "controls"))}>Make these ${unused.length} controls</button>`}
    </div>
    <ul class="list columns" aria-label="Columns">
      ${found.slice(0, MOST_SHOWN).map((column) => {
        const { name } = column;
        const role = roles.get(name) ?? "";
        return html`<li key=${name}>
          <span class="grow"><b>${name}</b> ${column.label}<small>${facts(column)}</small></span>
          ${["controls", "instruments"].includes(role) && column.type !== "text" && html`<label class="check">
            <input type="checkbox" aria-label="${name} is a category" checked=${categorical.includes(name)} onChange=${({ target }) => toggle(name, target.checked)} /> category</label>`}
          <select aria-label="Role of ${name}" value=${role} onChange=${({ target }) => setSpec(withRole(spec, [name], target.value))}>
            <option value="">unused</option>
            ${Object.entries(ROLES).map(([field, noun]) => html`<option value=${field}>${noun}</option>`)}
          </select>
        </li>`;
      })}
      ${!found.length && html`<li class="quiet">No column fits.</li>`}
      ${found.length > MOST_SHOWN && html`<li class="quiet">Search to see the other ${found.length - MOST_SHOWN}.</li>`}
    </ul>`;
}

function facts({ expression, type, distinct, missing, least, greatest, examples, coding, assumption, fault }) {
  if (expression !== undefined) return `= ${expression}`;
  const value = (number) => (type === "date" ? new Date(number * 86_400_000).toISOString().slice(0, 10) : Number.isInteger(number) ? `${number}` : short(number));
  const parts = [
    `${type}, ${count(distinct, "value")}`,
    least != null && greatest != null && `from ${value(least)} to ${value(greatest)}`,
    missing && `${missing.toLocaleString("en")}\u00a0missing`,
    examples?.length && `starts ${examples.map((each) => each ?? "(missing)").join(", ")}`,
    type !== "date" && coding,
    assumption,
    fault,
  ];
  return parts.filter(Boolean).join(" · ");
}
