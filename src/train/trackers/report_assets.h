#pragma once

#include <string_view>

namespace stoker {

inline constexpr std::string_view kReportStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2230; --soft: #5f6b7c; --rule: #e3e7ed;
  --c0: #2a6fdb; --c1: #e0691b; --c2: #9150c8; --c3: #0e9494; --best: #1a8a4a; --bad: #c5362f; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151c; --card: #1a202a; --ink: #e6eaf0; --soft: #98a4b5; --rule: #2b3442;
    --c0: #6ea8ff; --c1: #ffa05c; --c2: #c79bf2; --c3: #45cfcf; --best: #52d18a; --bad: #ff7b72; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; max-width: 1160px; padding: 32px 20px 48px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
header { display: flex; flex-wrap: wrap; gap: 4px 14px; align-items: center; margin-bottom: 20px; }
h1 { margin: 0; font-size: 26px; }
h2 { margin: 32px 0 12px; font-size: 18px; }
h3 { margin: 0; font-size: 15px; }
.status { padding: 2px 12px; border: 1px solid; border-radius: 99px; font-size: 13px; font-weight: 600; color: var(--c0); }
.finished { color: var(--best); } .interrupted { color: var(--c1); } .failed { color: var(--bad); }
.ending { margin: -12px 0 18px; white-space: pre-wrap; } .ending.finished { color: var(--soft); }
.tiles, .cards { display: grid; gap: 14px; margin-bottom: 14px; align-items: start; }
.tiles { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); align-items: stretch; }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
.card { margin: 0; padding: 14px 16px; background: var(--card); border: 1px solid var(--rule); border-radius: 10px; }
.tiles b { display: block; font-size: 24px; font-weight: 600; }
small, .note { color: var(--soft); font-size: 13px; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 14px; align-items: baseline; font-size: 13px; }
figcaption h3 { margin-right: auto; } figcaption h3::first-letter { text-transform: uppercase; }
figcaption span::before { content: "\25CF\A0"; color: var(--line); }
.c0 { --line: var(--c0); } .c1 { --line: var(--c1); } .c2 { --line: var(--c2); } .c3 { --line: var(--c3); }
svg { display: block; width: 100%; margin-top: 6px; }
svg:not(.heat) text { fill: var(--soft); font-size: 11.5px; }
.grid { stroke: var(--rule); } .axis, .cursor { stroke: var(--soft); }
polyline { fill: none; stroke: var(--line); stroke-width: 1.7; stroke-linejoin: round; }
polygon { fill: var(--line); opacity: .16; } circle { fill: var(--line); }
.best path { stroke: var(--best); stroke-dasharray: 4 3; } svg g.best text { fill: var(--best); font-weight: 600; }
.attention { margin-bottom: 14px; } .attention details { margin-top: 10px; } .attention figure { margin: 0; }
.maps { display: grid; gap: 10px; margin-top: 6px; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
.maps.small { grid-template-columns: repeat(auto-fill, minmax(min(250px, 100%), 1fr)); }
table { width: 100%; border-collapse: collapse; font-size: 14px; }
td { padding: 5px 0; border-top: 1px solid var(--rule); } tr:first-child td { border: 0; }
td + td { padding-left: 16px; text-align: right; }
.gallery, .confusions { margin-bottom: 14px; overflow-x: auto; } .gallery figure { margin: 0; }
.gallery h3::first-letter { text-transform: uppercase; } .gallery img { display: block; width: 100%; border-radius: 4px; }
.gallery div { display: grid; gap: 10px; margin-top: 8px; grid-template-columns: repeat(auto-fit, minmax(128px, 1fr)); }
.gallery figure { max-width: 480px; } .gallery small { display: block; margin-top: 3px; font-size: 12px; line-height: 1.3; }
.confusions table { width: auto; margin-top: 8px; font-size: 13px; white-space: nowrap; }
.confusions th { padding: 0 8px; font-weight: 400; color: var(--soft); text-align: right; }
.confusions thead th { padding: 0 0 6px; text-align: center; vertical-align: bottom; }
.confusions th span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg; }
.confusions tbody tr td { min-width: 36px; height: 30px; padding: 0 4px; border: 1px solid var(--rule); text-align: center;
  background: color-mix(in srgb, var(--line) var(--shade), transparent); }
meter { width: 100%; min-width: 140px; }
summary { cursor: pointer; font-weight: 600; }
pre { margin: 8px 0 0; white-space: pre-wrap; font: 13px/1.45 ui-monospace, monospace; }
#readout { position: fixed; padding: 6px 10px; white-space: pre; font-size: 13px; pointer-events: none;
  box-shadow: 0 3px 14px #0003; }
)css";

/// Shows the nearest readings under the pointer. The page is whole without it.
inline constexpr std::string_view kReportScript = R"js(
const readout = document.getElementById('readout');
for (const svg of document.querySelectorAll('svg:has([data-readings])')) {
  const cursor = svg.appendChild(document.createElementNS(svg.namespaceURI, 'path'));
  cursor.classList.add('cursor');
  svg.onpointermove = (event) => {
    const x = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse()).x;
    readout.textContent = [...svg.querySelectorAll('[data-readings]:not(.off)')].map((line) => {
      const gaps = [...line.querySelector('polyline').points].map((point) => Math.abs(point.x - x));
      const [step, value] = line.dataset.readings.split(' ')[gaps.indexOf(Math.min(...gaps))].split(':');
      return `${line.dataset.name} ${value} at step ${step}`;
    }).join('\n');
    cursor.setAttribute('d', `M${x} 18V224`);
    readout.hidden = false;
    readout.style.left = `${Math.min(event.clientX + 14, innerWidth - readout.offsetWidth - 20)}px`;
    readout.style.top = `${event.clientY + 14}px`;
  };
  svg.onpointerleave = () => { readout.hidden = true; cursor.removeAttribute('d'); };
}
)js";

}  // namespace stoker
