#include "shoal/layers/embedding/embeddings.h"

#include <gmock/gmock.h>

#include <limits>
#include <map>
#include <numeric>

#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr float kRate = 0.5F;

TableSpec sgd_table(const std::string& name, Index dim) {
  return {name, dim, Initializer::uniform(1), {UpdateRule::Kind::sgd, {kRate}}};
}

// Plays the part of a layer: looks up a list of ids, and hands back a gradient for each position.
class Client {
 public:
  Client(Device& device, Lookup& lookup)
      : device_(device), lookup_(lookup), ids_(device), ones_(device), by_row_(device) {
    IdSource source;
    source.count = [this] {
      return ids_.size();
    };
    source.write = [this](Id* ids, std::int32_t* occurrences) {
      device_.copy(ids, ids_.data(), ids_.bytes());
      device_.copy(occurrences, ones_.data(), ones_.bytes());
    };
    source_ = lookup.add_source(source);
  }

  void ask(const std::vector<Id>& ids) {
    ids_.assign(ids);
    ones_.assign(std::vector<std::int32_t>(ids.size(), 1));
  }

  std::vector<float> answer() const {
    const Index dim = lookup_.rows().cols;
    const std::vector<float> rows = read_tensor(device_, lookup_.rows());
    std::vector<float> expanded;
    for (const Index row : download(device_, lookup_.row_of(source_), ids_.size())) {
      expanded.insert(expanded.end(), rows.begin() + row * dim, rows.begin() + (row + 1) * dim);
    }
    return expanded;
  }

  void give_gradients(const std::vector<float>& gradients) {
    TensorBuffer staged(device_);
    write_tensor(device_, staged.resize(ids_.size(), lookup_.rows().cols), gradients);
    device_.join(Stream::tables);
    by_row_.group(lookup_.row_of(source_), ids_.size(), lookup_.rows().rows);
    by_row_.sum({staged.view()}, {lookup_.row_gradients(), true});
    device_.synchronize();
  }

 private:
  Device& device_;
  Lookup& lookup_;
  Array<Id> ids_;
  Array<std::int32_t> ones_;
  Segments by_row_;
  int source_ = 0;
};

// What a table is meant to be, with no ranks, slots or hashing.
struct PlainTable {
  struct Row {
    std::vector<double> weights;
    std::int64_t count = 0;
    std::int64_t last_seen = 0;
  };

  Row& row(Id id) {
    Row& found = rows[id];
    while (count_of(found.weights) < spec.dim) {
      found.weights.push_back(
          spec.initializer(RandomKey(1).with("table").with(spec.name).with(id), count_of(found.weights)));
    }
    return found;
  }

  std::vector<double> read(const std::vector<Id>& ids) {
    std::vector<double> values;
    for (const Id id : ids) {
      values.insert(values.end(), row(id).weights.begin(), row(id).weights.end());
    }
    return values;
  }

  void train(const std::vector<Id>& ids, const std::vector<float>& gradients, Index step) {
    for (Index p = 0; p < count_of(ids); ++p) {
      Row& trained = row(ids[p]);
      ++trained.count;
      trained.last_seen = step;
      for (Index c = 0; c < spec.dim; ++c) {
        trained.weights[c] -= kRate * gradients[p * spec.dim + c];
      }
    }
  }

  TableSpec spec;
  std::map<Id, Row> rows;
};

class DistributedEmbeddings : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped()) {
      embeddings_ = std::make_unique<Embeddings>(device(), group(), RandomKey(1));
      facts_ = std::make_unique<Array<StepFacts>>(device());
    }
  }

  void forward(Index step, bool training = true) {
    facts_->assign(std::vector<StepFacts>{{step, 1}});
    embeddings_->prepare(training);
    embeddings_->forward(facts_->data());
  }

  void update() {
    embeddings_->backward();
    embeddings_->update({});
  }

  static HostRows contents(const Lookup& lookup) {
    return lookup.table().read_rows(0, lookup.table().size());
  }

  static void expect_shard(const Lookup& lookup, PlainTable& plain) {
    const HostRows rows = contents(lookup);
    const auto owned = std::count_if(plain.rows.begin(), plain.rows.end(), [&](const auto& row) {
      const Id ranks = group().size();
      return (row.first % ranks + ranks) % ranks == group().rank();
    });
    ASSERT_EQ(count_of(rows.ids), owned);
    EXPECT_TRUE(is_close(rows.weights, plain.read(rows.ids), 1e-5));
    for (std::size_t i = 0; i < rows.ids.size(); ++i) {
      EXPECT_EQ(rows.counts[i], plain.row(rows.ids[i]).count);
      EXPECT_EQ(rows.last_seen[i], plain.row(rows.ids[i]).last_seen);
    }
  }

  std::unique_ptr<Embeddings> embeddings_;
  std::unique_ptr<Array<StepFacts>> facts_;
};

TEST_P(DistributedEmbeddings, TheWorkedExampleOfTwoRanks) {
  if (group().size() != 2) {
    GTEST_SKIP() << "needs two ranks";
  }
  Lookup& lookup = embeddings_->add(sgd_table("example", 3));
  Client client(device(), lookup);
  const bool first = group().rank() == 0;
  const std::vector<Id> ids = first ? std::vector<Id>{1, 2, 1, 3} : std::vector<Id>{2, 6, 1, 5};
  client.ask(ids);
  forward(1);

  const auto sent = [&](int sender, int owner) {
    return embeddings_->counts(sender, 0, owner);
  };
  EXPECT_THAT((std::vector{sent(0, 0), sent(0, 1), sent(1, 0), sent(1, 1)}), ElementsAre(1, 2, 2, 2));
  PlainTable plain{lookup.table().spec()};
  EXPECT_TRUE(is_close(client.answer(), plain.read(ids), 1e-6));
  update();
  if (first) {
    EXPECT_THAT(lookup.received_ids().to_host(), ElementsAre(2, 2, 6));
    EXPECT_THAT(contents(lookup).ids, UnorderedElementsAre(2, 6));
  } else {
    EXPECT_THAT(lookup.received_ids().to_host(), ElementsAre(1, 3, 1, 5));
    EXPECT_THAT(contents(lookup).counts, UnorderedElementsAre(3, 1, 1));
  }
}

// Some ranks have no ids in a step, one id may fill half a batch, and the tables grow many times.
std::vector<Id> random_ids(Index step, int rank, Index client) {
  using Limits = std::numeric_limits<Id>;
  const std::vector<Id> special{0, -1, -2, Limits::min(), Limits::max()};
  const RandomKey key = RandomKey(2).with(step).with(rank).with(client);
  std::vector<Id> ids(key.below(-1, 3) == 0 ? 0 : key.below(-2, 40 * step * step));
  for (Index p = 0; p < count_of(ids); ++p) {
    const Index kind = key.with("kind").below(p, 4);
    ids[p] = static_cast<Id>(mix64(key.below(p, 3000)));
    ids[p] = kind == 0 ? special[key.below(p, count_of(special))] : ids[p];
    ids[p] = kind >= 2 && step % 2 == 0 ? 7 : ids[p];
  }
  return ids;
}

TEST_P(DistributedEmbeddings, RandomStreamsMatchAPlainMap) {
  std::vector<PlainTable> plain{{sgd_table("a", 1)}, {sgd_table("b", 5)}, {sgd_table("c", 70)}};
  const std::vector<Index> table_of_client{0, 1, 1, 2};
  for (const PlainTable& table : plain) {
    embeddings_->add(table.spec);
  }
  std::deque<Client> clients;
  for (const Index table : table_of_client) {
    clients.emplace_back(device(), embeddings_->all()[table]);
  }
  const auto gradients = [&](Index step, int rank, Index client) {
    return random_values(RandomKey(3).with(step).with(rank).with(client),
                         count_of(random_ids(step, rank, client)) * plain[table_of_client[client]].spec.dim);
  };

  const int me = group().rank();
  for (Index step = 1; step <= 12; ++step) {
    for (Index client = 0; client < count_of(clients); ++client) {
      clients[client].ask(random_ids(step, me, client));
    }
    forward(step);
    for (Index client = 0; client < count_of(clients); ++client) {
      EXPECT_TRUE(is_close(clients[client].answer(),
                           plain[table_of_client[client]].read(random_ids(step, me, client)), 1e-5));
      clients[client].give_gradients(gradients(step, me, client));
    }
    update();
    for (int rank = 0; rank < group().size(); ++rank) {
      for (Index client = 0; client < count_of(clients); ++client) {
        plain[table_of_client[client]].train(random_ids(step, rank, client), gradients(step, rank, client),
                                             step);
      }
    }
  }
  for (std::size_t table = 0; table < plain.size(); ++table) {
    expect_shard(embeddings_->all()[table], plain[table]);
  }
}

TEST_P(DistributedEmbeddings, AnIdOnEveryRankGetsOneAdamUpdate) {
  TableSpec spec = sgd_table("adam", 2);
  spec.rule = {UpdateRule::Kind::adam, {kRate}, 0.9, 0.99, 1e-8};
  Lookup& lookup = embeddings_->add(spec);
  Client client(device(), lookup);
  client.ask({7});
  forward(1);
  const std::vector<float> before = client.answer();
  client.give_gradients({3, -2});
  update();
  forward(2, false);
  // Adam's first step has the length of the learning rate.
  EXPECT_TRUE(is_close(client.answer(), std::vector{before[0] - kRate, before[1] + kRate}, 1e-5));
}

TEST_P(DistributedEmbeddings, EvaluationReadsZerosForUnknownIdsAndChangesNothing) {
  Lookup& lookup = embeddings_->add(sgd_table("frozen", 4));
  Client client(device(), lookup);
  client.ask({4, 5, 6, -9});
  forward(1, false);
  EXPECT_THAT(client.answer(), Each(0.0F));
  EXPECT_EQ(lookup.table().size(), 0);
}

TEST_P(DistributedEmbeddings, GrowthMovesNoRow) {
  Table table(device(), sgd_table("growing", 16), RandomKey(1));
  table.add_ids(std::vector<Id>{42});
  const void* address = table.weights(1).data;
  const HostRows before = table.read_rows(0, 1);
  std::vector<Id> ids(100'000);
  std::iota(ids.begin(), ids.end(), 0);
  table.add_ids(ids);
  EXPECT_EQ(table.size(), count_of(ids));
  EXPECT_EQ(table.weights(1).data, address);
  EXPECT_EQ(table.read_rows(0, 1).weights, before.weights);
}

SHOAL_ON_EACH_DEVICE(DistributedEmbeddings);

}  // namespace
}  // namespace shoal::testing
