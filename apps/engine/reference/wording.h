// The facts of an entry as phrases, in Markdown.
#pragma once

#include "shoal/engine/reference/job_reference.h"

namespace shoal::reference {

// "[train]", as a job writes it.
std::string section_title(const Section& section);
// "integer, 1 to 2^20", or the choices.
std::string values_phrase(const KeyEntry& entry);
// "required", "none", a value or a rule.
std::string default_phrase(const KeyEntry& entry);
// "rows", "event logs" and so on; empty for all kinds.
std::string data_phrase(const std::set<DataKind>& data);
// The meaning, after the kinds of data and of column that have the key if not all do. `usual` are the kinds
// of data that its layer or table is for.
std::string meaning_phrase(const KeyEntry& entry, const std::set<DataKind>& usual);

std::set<DataKind> all_data_kinds();
std::string_view name_of(DataKind data);

// Each link becomes its text.
std::string without_links(std::string markdown);

}  // namespace shoal::reference
