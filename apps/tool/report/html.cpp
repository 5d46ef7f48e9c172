#include <wick/apps/tool/report/html.h>
#include <wick/apps/trainer/support/json.h>
#include <wick/apps/trainer/support/terminal.h>

namespace wick::tool {
namespace {

/// A run's colour is --run, which the classes c0 to c7 set.
constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --page: #f5f5f3; --card: #fff; --ink: #1b1d21; --soft: #666b75; --rule: #e3e3e0;
  --right: #2563c9; --wrong: #d1432f }
.c0 { --run: #2f6fde } .c1 { --run: #e2711d } .c2 { --run: #159a72 } .c3 { --run: #cc4778 }
.c4 { --run: #8a63d2 } .c5 { --run: #b39200 } .c6 { --run: #1b9db8 } .c7 { --run: #7d8590 }
@media (prefers-color-scheme: dark) {
  :root { --page: #131518; --card: #1c1f24; --ink: #e7e9ec; --soft: #9aa1ac; --rule: #2e333b;
    --right: #3d7be0; --wrong: #ee6a55 }
}
* { box-sizing: border-box }
body { margin: 0 auto; padding: 32px 20px 48px; max-width: 1120px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere }
h1 { margin: 0 0 20px; font-size: 26px }
h2 { margin: 40px 0 12px; font-size: 19px }
h3 { margin: 0; font-size: 15px }
a { color: inherit; text-decoration-color: var(--rule); text-underline-offset: 3px }
p, footer, small, dt { color: var(--soft) }
p { margin: 0 0 10px; font-size: 13px }
footer { margin-top: 32px; font-size: 13px }
.card { background: var(--card); border: 1px solid var(--rule); border-radius: 10px; padding: 16px;
  margin-bottom: 16px; overflow-x: auto }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)); column-gap: 16px }
.dot { display: inline-block; width: 10px; height: 10px; margin-right: 8px; border-radius: 50%; background: var(--run) }
.tag { display: inline-block; margin: 1px 4px 1px 0; padding: 0 7px; border-radius: 9px; font-size: 12px;
  background: var(--page); border: 1px solid var(--rule) }
table { width: 100%; border-collapse: collapse }
th { color: var(--soft); font-size: 12px; font-weight: 500; white-space: nowrap }
th, td { padding: 6px 10px; text-align: left; vertical-align: baseline }
td { border-top: 1px solid var(--rule); min-width: 6em }
td.run { min-width: 12em }
.number { text-align: right; white-space: nowrap; min-width: 0 }
.bar { height: 8px; border-radius: 4px; background: var(--rule) }
.bar div { height: 100%; border-radius: 4px; background: var(--right) }
svg { display: block; width: 100%; height: auto; font-size: 12px }
text { fill: var(--soft); dominant-baseline: central; pointer-events: none }
line { stroke: var(--rule) }
polyline { fill: none; stroke: var(--run); stroke-width: 2; stroke-linejoin: round }
circle { fill: var(--run); stroke: var(--card) }
.dashed polyline { stroke-dasharray: 4 4; stroke-width: 1.5 }
.dashed circle { fill: var(--card); stroke: var(--run) }
rect { fill: var(--page) } rect.right { fill: var(--right) } rect.wrong { fill: var(--wrong) }
text.count { fill: var(--ink) } text.strong { fill: #fff }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(118px, 1fr)); gap: 16px 12px }
figure { margin: 0; font-size: 13px; line-height: 1.3 }
figure img { display: block; width: 100%; margin-bottom: 6px; border-radius: 6px }
figure img.coarse { image-rendering: pixelated }
figure b { color: var(--wrong); font-weight: 600 }
figure small { display: block; font-size: 11px }
pre { margin: 0; font-size: 13px; white-space: pre-wrap }
summary { cursor: pointer; font-weight: 600 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 4px 20px; margin: 12px 0 0; font-size: 13px }
dd { margin: 0; white-space: pre-wrap }
)";

}  // namespace

std::string Html::safe(const std::string& text) {
  std::string escaped;
  for (const char c : trainer::printable(trainer::valid_utf8(text))) {
    const bool special = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    escaped += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

Html Html::page(const std::string& title, const Html& body) {
  Html style;
  style.markup_ = kStyle;
  return Html(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{0}</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}
</body>
</html>
)",
              title, style, body);
}

}  // namespace wick::tool
