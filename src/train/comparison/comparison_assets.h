#pragma once

#include <string_view>

namespace stoker {

inline constexpr std::string_view kComparisonStyle = R"css(
body { max-width: 1400px; } figcaption h3::first-letter { text-transform: none; }
.c4 { --line: #d6336c; } .c5 { --line: #5c940d; } .c6 { --line: #b8860b; } .c7 { --line: #1098d8; }
.c8 { --line: #8a94a3; } g.c8 { opacity: .4; } .c8 polyline { stroke-width: 1; }
.pruned { color: var(--soft); } .running { color: var(--c0); }
.runs { max-height: 460px; padding: 0; overflow: auto; }
.runs table { white-space: nowrap; overflow-wrap: normal; }
.runs th, .runs tr td { max-width: 260px; padding: 6px 12px; overflow: hidden; text-align: right; text-overflow: ellipsis; }
.runs th:first-child, .runs td:first-child { text-align: left; }
.runs th { position: sticky; top: 0; background: var(--card); box-shadow: 0 1px var(--rule); }
.runs button { all: unset; cursor: pointer; } .runs button:focus-visible { outline: 2px solid var(--c0); }
th[aria-sort=ascending] button::after { content: " \25B2"; } th[aria-sort=descending] button::after { content: " \25BC"; }
.runs th.setting { color: var(--soft); }
.runs input { margin: 0 8px 0 0; accent-color: var(--line); vertical-align: -2px; } .runs a { color: inherit; }
tr.lit { background: var(--page); } svg g.lit { opacity: 1; } g.lit polyline { stroke-width: 3.5; }
g.lit circle { stroke: var(--ink); stroke-width: 1.5; } g.off { display: none; }
)css";

/// Sorts the table, hides runs, and lights up the run under the pointer. The page is whole without it.
inline constexpr std::string_view kComparisonScript = R"js(
const rows = document.querySelector('.runs tbody');
const headers = [...document.querySelectorAll('.runs th')];
const collator = new Intl.Collator(undefined, { numeric: true });
headers.forEach((header, column) => header.onclick = () => {
  const sign = header.getAttribute('aria-sort') === 'ascending' ? -1 : 1;
  headers.forEach((other) => other.removeAttribute('aria-sort'));
  header.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
  rows.append(...[...rows.rows].sort((one, other) => {
    const [a, b] = [one.cells[column], other.cells[column]];
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    const gap = a.dataset.value - b.dataset.value;
    return sign * (Number.isNaN(gap) ? collator.compare(a.textContent, b.textContent) : gap);
  }));
});
const mark = (run, name, on) =>
  document.querySelectorAll(`[data-run="${run}"]`).forEach((each) => each.classList.toggle(name, on));
for (const [type, on] of [['pointerover', true], ['pointerout', false]]) {
  addEventListener(type, (event) => mark(event.target.closest?.('[data-run]')?.dataset.run, 'lit', on));
}
rows.onchange = (event) => mark(event.target.closest('tr').dataset.run, 'off', !event.target.checked);
)js";

}  // namespace stoker
