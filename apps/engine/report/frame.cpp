#include "shoal/engine/report/frame.h"

namespace shoal::report {

Html Frame::around(const Html& drawing, std::string_view title, const Html& remark) const {
  Html html;
  html.add("<figure><figcaption><b>{}</b><small>{}</small></figcaption>", title, remark);
  html.add(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kWidth, kHeight, title);
  html.add(R"(<path class="axis" d="M{} {}H{})", kLeft, kBottom, kRight);
  for (const Axis::Tick& tick : steps.ticks()) {
    html.add("M{:.1f} {}v4", x_of(tick.value), kBottom);
  }
  html.add(R"("/>)");
  for (const Axis::Tick& tick : steps.ticks()) {
    html.add(R"(<text x="{:.1f}" y="{}">{}</text>)", x_of(tick.value), kBottom + 17, tick.label);
  }
  return html.add("{}</svg></figure>\n", drawing);
}

Html Frame::label(double y, std::string_view text) {
  return Html().add(R"(<text class="side" x="{}" y="{:.1f}">{}</text>)", kLeft - 7, y + 4, text);
}

Html style_of_run(Index run) {
  // As many as the style sheet has.
  constexpr Index kColours = 8;
  constexpr Index kDashes = 4;
  return Html().add(R"(data-run="{}" class="colour{} dashes{}")", run, run % kColours,
                    run / kColours % kDashes);
}

Html run_label(Index run, std::string_view name) {
  return Html().add(R"(<span {}><svg viewBox="0 0 22 10"><path d="M1 5H21"/></svg>{}</span>)",
                    style_of_run(run), name);
}

}  // namespace shoal::report
