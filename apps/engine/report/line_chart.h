#pragma once

#include <vector>

#include "shoal/engine/report/curve.h"
#include "shoal/engine/report/html.h"

namespace shoal::report {

enum class Scale : std::uint8_t {
  fitted,
  from_zero,
  logarithmic_if_wide,  // So that one spike does not flatten all the rest.
};

// `curves` has one for each run, or null; at least one has points. A thinned curve is drawn as its mean, in
// a band that reaches its extremes.
Html line_chart(std::string_view title, const std::vector<const Curve*>& curves, Scale scale,
                Index first_step = 0);

}  // namespace shoal::report
