// The events of one file of delimited text.
#pragma once

#include "shoal/io/events/event_intake.h"

namespace shoal {

void read_text_events(const std::string& path, EventIntake& intake);

}  // namespace shoal
