#include "shoal/engine/report/html.h"

#include "shoal/io/valid_utf8.h"

namespace shoal::report {

std::string Html::spell(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char letter : to_valid_utf8(text)) {
    if (kSpecial.find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return escaped;
}

Html Html::verbatim(std::string_view markup) {
  Html html;
  html.markup_ = markup;
  return html;
}

}  // namespace shoal::report
