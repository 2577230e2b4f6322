#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace shoal::report {

// Markup comes from format strings alone. Every text that is put into one is escaped, so a user's names can
// never be more than text, in an element or in a quoted attribute.
class Html {
 private:
  static std::string spell(std::string_view text);
  static std::string_view spell(const Html& html) { return html.markup_; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number spell(Number number) {
    return number;
  }

  template <class... Args>
  using Format = fmt::format_string<decltype(spell(std::declval<const Args&>()))...>;

 public:
  // For the page's own style and script.
  static Html verbatim(std::string_view markup);

  template <class... Args>
  Html& add(Format<Args...> format, const Args&... args) {
    markup_ += fmt::format(format, spell(args)...);
    return *this;
  }

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

}  // namespace shoal::report
