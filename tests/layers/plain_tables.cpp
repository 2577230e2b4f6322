#include "layers/plain_tables.h"

#include <algorithm>
#include <utility>

namespace shoal::testing {
namespace {

// Negative where a position holds no id.
Index occurrences_of(const Reader& reader, const Ask& ask, std::size_t position) {
  return reader.kind == Reader::Kind::source ? ask.occurrences[position] : 1;
}

double share_of(const Reader& reader, const Ask& ask, std::size_t position) {
  const double weight = reader.weighted ? ask.weights[position] : 1;
  return reader.kind == Reader::Kind::mean ? weight / static_cast<double>(ask.ids.size()) : weight;
}

}  // namespace

PlainTables::PlainTables(TableSetup setup) : setup_(std::move(setup)) {
  for (const TableSpec& spec : setup_.tables) {
    tables_.push_back({spec});
  }
}

void PlainTables::add(Index table, Id id) {
  tables_[table].image.rows[id] = {tables_[table].first_row(id)};
}

PlainTables::Events PlainTables::take_events(Index table) {
  return std::exchange(tables_[table].events, {});
}

Answers PlainTables::take(const TableStep& step) {
  std::vector<Demands> demands;
  for (Index table = 0; step.training && table < count_of(tables_); ++table) {
    demands.push_back(demands_of(table, step));
    tables_[table].read_clock(step);
    tables_[table].admit(demands.back());
    tables_[table].keep_limit(demands.back());
  }
  Answers answers;
  for (Index token = 0; token < count_of(step.tokens); ++token) {
    for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
      const Reader& reader = setup_.readers[r];
      const bool asked = step.training || reader.kind != Reader::Kind::source;
      answers[token].push_back(asked ? answer(reader, step.tokens[token].asks[r]) : Answer{});
    }
  }
  if (step.training) {
    update(step.step, std::move(demands));
    for (Plain& table : tables_) {
      table.sweep(step.step);
    }
  }
  return answers;
}

PlainTables::Demands PlainTables::demands_of(Index table, const TableStep& step) const {
  Demands demands;
  for (std::size_t r = 0; r < setup_.readers.size(); ++r) {
    const Reader& reader = setup_.readers[r];
    if (reader.table != table) {
      continue;
    }
    for (const Token& token : step.tokens) {
      const Ask& ask = token.asks[r];
      for (std::size_t p = 0; p < ask.ids.size(); ++p) {
        if (occurrences_of(reader, ask, p) < 0) {
          continue;
        }
        Demand& demand = demands[ask.ids[p]];
        demand.occurrences += occurrences_of(reader, ask, p);
        demand.gradient.resize(ask.gradient.size());
        const double share = share_of(reader, ask, p);
        for (std::size_t c = 0; c < ask.gradient.size(); ++c) {
          demand.gradient[c] += share * ask.gradient[c];
        }
      }
    }
  }
  return demands;
}

Answer PlainTables::answer(const Reader& reader, const Ask& ask) const {
  const Plain& table = tables_[reader.table];
  Answer answer{std::vector<double>(table.spec.dim)};
  for (std::size_t p = 0; p < ask.ids.size(); ++p) {
    if (occurrences_of(reader, ask, p) < 0) {
      continue;
    }
    const auto found = table.image.rows.find(ask.ids[p]);
    if (found == table.image.rows.end()) {
      answer.missing += reader.kind == Reader::Kind::source ? 1 : 0;
      continue;
    }
    const double share = share_of(reader, ask, p);
    for (Index c = 0; c < table.spec.dim; ++c) {
      answer.values[c] += share * found->second.row.weights[c];
    }
  }
  return answer;
}

void PlainTables::update(Index step, std::vector<Demands> demands) {
  double squares = 0;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    std::erase_if(demands[t], [&](const auto& demand) {
      return tables_[t].spec.frozen || !tables_[t].image.rows.contains(demand.first);
    });
    for (const auto& [id, demand] : demands[t]) {
      for (const double value : demand.gradient) {
        squares += value * value;
      }
    }
  }
  const bool clipped = setup_.clip > 0 && std::sqrt(squares) > setup_.clip;
  const double factor = clipped ? setup_.clip / std::sqrt(squares) : 1;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    for (auto& [id, demand] : demands[t]) {
      for (double& value : demand.gradient) {
        value *= factor;
      }
      apply_plainly(tables_[t].spec.rule, step, demand.gradient, tables_[t].image.rows.at(id).row);
    }
  }
}

void PlainTables::Plain::read_clock(const TableStep& step) {
  if (spec.clock == TableSpec::Clock::data) {
    for (const Token& token : step.tokens) {
      now = std::max(now.value_or(token.time), token.time);
    }
  } else {
    now = spec.clock == TableSpec::Clock::step ? step.step : step.wall_time;
  }
}

void PlainTables::Plain::admit(const Demands& demands) {
  for (const auto& [id, demand] : demands) {
    if (demand.occurrences == 0) {
      continue;
    }
    events.occurrences += demand.occurrences;
    ++events.distinct;
    if (!spec.frozen) {
      const bool has_row = image.rows.contains(id);
      TableEntry& entry = has_row ? image.rows[id] : image.waiting[id];
      entry.count += demand.occurrences;
      entry.last_seen = now.value_or(0);
      if (!has_row && entry.count >= spec.admit_count) {
        image.rows[id] = {first_row(id), entry.count, entry.last_seen};
        image.waiting.erase(id);
        ++events.admitted;
      }
    }
    events.rejected += image.rows.contains(id) ? 0 : 1;
  }
}

void PlainTables::Plain::keep_limit(const Demands& demands) {
  if (!spec.max_rows || count_of(image.rows) <= *spec.max_rows) {
    return;
  }
  std::vector<std::pair<std::int64_t, Id>> order;
  for (const auto& [id, entry] : image.rows) {
    if (!demands.contains(id)) {
      order.emplace_back(spec.on_full == TableSpec::OnFull::lru ? entry.last_seen : entry.count, id);
    }
  }
  std::sort(order.begin(), order.end());
  for (std::size_t i = 0; count_of(image.rows) > *spec.max_rows; ++i) {
    image.rows.erase(order.at(i).second);
    ++events.evicted;
  }
}

void PlainTables::Plain::sweep(Index step) {
  if (!spec.evict_after || !now || step % spec.evict_every != 0) {
    return;
  }
  const auto is_idle = [time = *now, limit = *spec.evict_after](const auto& entry) {
    return time - entry.second.last_seen > limit;
  };
  events.evicted += static_cast<Index>(std::erase_if(image.rows, is_idle));
  std::erase_if(image.waiting, is_idle);
}

PlainRow PlainTables::Plain::first_row(Id id) const {
  const RandomKey key = kTableSeed.with("table").with(spec.name).with(id);
  std::vector<double> weights(spec.dim);
  for (Index c = 0; c < spec.dim; ++c) {
    weights[c] = spec.initializer(key, c);
  }
  return spec.frozen ? PlainRow{weights} : fresh_row(spec.rule, weights);
}

}  // namespace shoal::testing
