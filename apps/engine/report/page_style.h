#pragma once

#include <string_view>

namespace shoal::report {

constexpr std::string_view kPageStyle = R"css(
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1c2330; --faint: #5f6b7c; --rule: #e3e7ed; --axis: #aab2bf;
  --colour0: #2368d9; --colour1: #e2680f; --colour2: #12936a; --colour3: #c8378d;
  --colour4: #7b52d6; --colour5: #a88a00; --colour6: #0e9bb8; --colour7: #6b7280;
  --idle: #1d5fc4; --even: #eef0f3; --busy: #c9331c;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #101319; --card: #191e27; --ink: #e4e8ef; --faint: #97a2b3; --rule: #2a313d; --axis: #566072;
    --colour0: #62a0ff; --colour1: #ff9c4a; --colour2: #3ecf9b; --colour3: #f476bb;
    --colour4: #b195ff; --colour5: #dfc63e; --colour6: #4fd0e8; --colour7: #a8b0bd;
    --idle: #5c9dff; --even: #272d38; --busy: #ff7254;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.5 system-ui, sans-serif; }
main, nav { padding: 0 max(20px, 50% - 690px); }
main { padding-bottom: 48px; }
nav {
  position: sticky; top: 0; z-index: 2; display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 22px;
  max-height: 30vh; overflow-y: auto; padding-block: 11px;
  background: var(--card); border-bottom: 1px solid var(--rule);
}
h1 { margin: 0 10px 0 0; font-size: 17px; }
h2 { margin: 32px 0 10px; font-size: 17px; }
h3 { margin: 16px 0 8px; font-size: 14px; }
p, small, summary, thead { color: var(--faint); }
p { margin: 10px 0; }
b, strong { font-weight: 600; }
b, h3, nav { color: var(--ink); overflow-wrap: anywhere; }
summary { padding: 6px 0; cursor: pointer; }
.charts + details { margin-top: 8px; }
figure, pre, .sheet, #reading { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
pre { margin: 0 0 8px; padding: 12px 16px; overflow-x: auto; }
pre, .keys tbody { font: 13px/1.5 ui-monospace, monospace; }

.sheet { margin-bottom: 12px; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 7px 14px; font-weight: 400; text-align: right; white-space: nowrap; }
th:first-child { position: sticky; left: 0; width: 20%; background: var(--card); text-align: left; }
tbody tr { border-top: 1px solid var(--rule); }
strong { margin: -2px -6px; padding: 2px 6px; border-radius: 5px; background: var(--even); }
.keys .sheet { max-height: 460px; }
.keys thead { position: sticky; top: 0; z-index: 1; background: var(--card); }
.keys th, .keys td { text-align: left; vertical-align: top; }
.keys td { min-width: 130px; white-space: normal; overflow-wrap: anywhere; }

.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(310px, 100%), 1fr)); gap: 12px; }
figure { margin: 0; padding: 10px 10px 6px 4px; break-inside: avoid; }
figure > svg { display: block; width: 100%; overflow: visible; }
figcaption { display: flex; justify-content: space-between; align-items: baseline; gap: 12px; margin: 0 12px 4px; }
text { fill: var(--faint); font-size: 11px; text-anchor: middle; }
.side { text-anchor: end; }
.grid { stroke: var(--rule); }
.axis { stroke: var(--axis); }
polyline, span path { fill: none; stroke: var(--colour); stroke-dasharray: var(--dashes); stroke-linejoin: round; }
polyline { stroke-width: 1.5; }
polygon { fill: var(--colour); fill-opacity: .16; stroke: var(--colour); stroke-opacity: .55; stroke-width: .7; }
circle { fill: var(--colour); }
span > svg { width: 22px; height: 10px; margin-right: 7px; stroke-width: 3; }
.faded { opacity: .12; }
.colour0 { --colour: var(--colour0); } .colour1 { --colour: var(--colour1); }
.colour2 { --colour: var(--colour2); } .colour3 { --colour: var(--colour3); }
.colour4 { --colour: var(--colour4); } .colour5 { --colour: var(--colour5); }
.colour6 { --colour: var(--colour6); } .colour7 { --colour: var(--colour7); }
.dashes0 { --dashes: none; } .dashes1 { --dashes: 6 3; } .dashes2 { --dashes: 2 2; } .dashes3 { --dashes: 8 2 2 2; }

.cells path, .key i { --shade: color-mix(in oklab, var(--pole) var(--depth), var(--even)); }
.cells path { fill: var(--shade); shape-rendering: crispEdges; }
.key span { margin-left: 8px; white-space: nowrap; }
.key i { display: inline-block; width: 16px; height: 11px; background: var(--shade); }
.key i:first-child { margin-left: 8px; }
.key i:last-child { margin-right: 8px; }
.shade0, .shade1, .shade2, .shade3, .shade4 { --pole: var(--idle); }
.shade5, .shade6, .shade7, .shade8 { --pole: var(--busy); }
.shade0, .shade8 { --depth: 100%; } .shade1, .shade7 { --depth: 75%; } .shade2, .shade6 { --depth: 50%; }
.shade3, .shade5 { --depth: 25%; } .shade4 { --depth: 0%; }

#reading { position: fixed; z-index: 3; padding: 4px; box-shadow: 0 4px 16px #0003; pointer-events: none; }
#reading td { padding: 1px 7px; font-size: 12px; text-align: left; }
#reading td:last-child { color: var(--faint); }
)css";

}  // namespace shoal::report
