// Arrow's exceptions as ours. Only for sources that see Arrow's headers.
#pragma once

#include <parquet/exception.h>

#include <new>
#include <string_view>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"

namespace shoal {

// `where` is called only if the action throws.
template <class Where, class Action>
auto guarded(const Where& where, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    const auto* with_status = dynamic_cast<const parquet::ParquetStatusException*>(&error);
    if (with_status != nullptr && with_status->status().IsOutOfMemory()) {
      fail("{}: out of memory for a page of the Parquet file", where());
    }
    const std::string_view cause = error.what();
    refuse("{}: the Parquet file is damaged, cut short or encrypted ({})", where(),
           printable(cause.substr(0, cause.find('\n'))));
  }
}

}  // namespace shoal
