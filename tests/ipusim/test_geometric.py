import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import assert_same_weights, options
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import ClusterData
from torch_geometric.loader import DataLoader as PlainLoader
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv, global_mean_pool

import poptorch
from poptorch_geometric import (
    DataLoader,
    FixedSizeCollater,
    FixedSizeDataLoader,
    FixedSizeOptions,
    FixedSizeStrategy,
    OverSizeStrategy,
)
from poptorch_geometric.cluster_loader import FixedSizeClusterLoader


def graph(nodes, edges):
    return Data(
        x=torch.randn(nodes, 3),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.randn(edges, 2),
        y=torch.randint(2, (1,)),
        name="a graph",
    )


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(0, 6)), min_size=1, max_size=12),
    st.sampled_from(FixedSizeStrategy),
)
def test_every_batch_has_one_shape_and_the_graphs_come_through_whole(sizes, strategy):
    graphs = [graph(*size) for size in sizes]
    size = FixedSizeOptions(9, 11, 4) if strategy is FixedSizeStrategy.StreamPack else None
    loader = FixedSizeDataLoader(graphs, 4, fixed_size_options=size, fixed_size_strategy=strategy)
    batches, size = list(loader), loader.fixed_size_options
    assert len(batches) == len(loader)
    seen = []
    for batch in batches:
        rows = [len(batch[key]) for key in ("x", "batch", "edge_attr", "y")]
        assert rows == [size.num_nodes, size.num_nodes, size.num_edges, 4]
        assert batch.nodes_mask.equal(batch.graphs_mask[batch.batch])
        assert batch.nodes_mask[batch.edge_index].equal(batch.edges_mask.expand(2, -1))
        real = graphs[len(seen) : len(seen) + int(batch.graphs_mask.sum())]
        plain = Batch.from_data_list(real)
        assert batch.x[batch.nodes_mask].equal(plain.x)
        assert batch.edge_index[:, batch.edges_mask].equal(plain.edge_index)
        assert batch.y[batch.graphs_mask].equal(plain.y)
        seen += real
    assert len(seen) == len(graphs)


def test_packing_fills_a_batch_until_the_next_graph_would_not_fit():
    graphs = [graph(nodes, 1) for nodes in (4, 5, 1, 8, 1, 1, 1, 1)]
    loader = FixedSizeDataLoader(graphs, 4, False, FixedSizeOptions(10, 10, 4), FixedSizeStrategy.StreamPack)
    assert [int(batch.graphs_mask.sum()) for batch in loader] == [2, 2, 3, 1]


class Classifier(nn.Module):
    def __init__(self, convolution):
        super().__init__()
        self.convolution, self.head = convolution, nn.Linear(4, 2)

    def forward(self, data, graphs=3):
        nodes = self.convolution(data.x, data.edge_index).tanh()
        labels = torch.where(data.graphs_mask, data.y, -100) if "graphs_mask" in data else data.y
        return nn.functional.cross_entropy(self.head(global_mean_pool(nodes, data.batch, graphs)), labels)


@pytest.mark.parametrize(
    "convolution",
    [
        lambda: GCNConv(3, 4, add_self_loops=False),
        lambda: SAGEConv(3, 4),
        lambda: GINConv(nn.Linear(3, 4)),
        lambda: GATConv(3, 4, add_self_loops=False),
    ],
)
def test_training_on_padded_batches_equals_plain_pyg(convolution):
    graphs = [graph(3 + index % 4, 2 + index) for index in range(16)]
    model, opts = Classifier(convolution()), options(iterations=2, replicas=2)
    plain = copy.deepcopy(model)
    wrapped = poptorch.trainingModel(model, opts, poptorch.optim.SGD(model.parameters(), lr=0.5))
    for batch in FixedSizeDataLoader(graphs, batch_size=3, options=opts):
        wrapped(batch)
    optimizer = torch.optim.SGD(plain.parameters(), lr=0.5)
    for batch in PlainLoader(graphs, batch_size=4):
        optimizer.zero_grad()
        plain(batch, 4).backward()
        optimizer.step()
    assert_same_weights(model, plain)


def test_what_changes_a_graphs_shape_stops_as_on_the_sdk():
    graphs = [graph(3, 3), graph(4, 4), graph(5, 5), graph(6, 6)]
    with pytest.raises(poptorch.Error, match="shape"):
        poptorch.trainingModel(Classifier(GCNConv(3, 4)), options())(
            next(iter(FixedSizeDataLoader(graphs, 3)))
        )
    wrapped = poptorch.inferenceModel(Classifier(SAGEConv(3, 4)), options())
    with pytest.raises(poptorch.Error, match="Shape mismatch"):
        [wrapped(batch, 2) for batch in DataLoader(graphs, batch_size=2)]
    with pytest.raises(RuntimeError, match="Use FixedSizeDataLoader"):
        list(DataLoader(graphs, options=options(iterations=2)))


def test_sizes_that_leave_no_room():
    graphs, size = [graph(5, 2), graph(5, 2)], FixedSizeOptions(10, 10, 3)
    with pytest.raises(RuntimeError, match=r"10 nodes.*num_nodes \(10\)"):
        FixedSizeCollater(size)(graphs)
    with pytest.raises(ValueError, match="Graph 0 has 5 nodes"):
        FixedSizeDataLoader(graphs, 2, False, FixedSizeOptions(5, 10), FixedSizeStrategy.StreamPack)
    assert FixedSizeOptions.from_loader(PlainLoader(graphs, batch_size=2)) == FixedSizeOptions(11, 5, 3)


def numbered(nodes, edges):
    """A graph whose features tell which nodes an edge joined."""
    edge_index = torch.randint(nodes, (2, edges))
    return Data(x=torch.arange(nodes)[:, None], edge_index=edge_index, edge_attr=edge_index.t().clone())


@pytest.mark.parametrize("packing", FixedSizeStrategy)
@pytest.mark.parametrize(
    ("strategy", "size", "full"),
    [
        (OverSizeStrategy.TrimNodes, FixedSizeOptions(7, 200, 3), ["nodes"]),
        (OverSizeStrategy.TrimEdges, FixedSizeOptions(30, 6, 3), ["edges"]),
        (OverSizeStrategy.TrimNodesAndEdges, FixedSizeOptions(8, 3, 3), ["nodes", "edges"]),
    ],
)
def test_trimming_fills_the_batch_and_keeps_each_edge_between_its_nodes(strategy, size, full, packing):
    graphs = [numbered(9, 60), numbered(10, 70)]
    batches = list(FixedSizeDataLoader(graphs, 3, False, size, packing, strategy))
    assert sum(batch.graphs_mask.sum() for batch in batches) == 2
    for batch in batches:
        assert (len(batch.x), len(batch.edge_attr)) == (size.num_nodes, size.num_edges)
        assert [(~batch[f"{level}_mask"]).sum() for level in full] == [1] * len(full)
        ends = batch.x[batch.edge_index[:, batch.edges_mask], 0]
        assert ends.t().equal(batch.edge_attr[batch.edges_mask])
    assert [(one.num_nodes, one.num_edges) for one in graphs] == [(9, 60), (10, 70)]


def test_clusters_follow_the_graphs_communities_and_come_padded():
    # Four cliques of six, whose nodes are interleaved.
    pairs = [(a, b) for a in range(24) for b in range(24) if a % 4 == b % 4 and a != b]
    whole = Data(x=torch.arange(24)[:, None], y=torch.arange(24) % 4, edge_index=torch.tensor(pairs).t())
    clusters = ClusterData(whole, num_parts=4, recursive=True, log=False)
    assert sorted(cluster.y.tolist() for cluster in clusters) == [[label] * 6 for label in range(4)]

    size = FixedSizeOptions(16, 64)
    (batch,) = FixedSizeClusterLoader(clusters, size, batch_size=2, options=options(iterations=2))
    assert (batch.x.shape, batch.edge_index.shape) == ((32, 1), (4, 64))
    assert sorted(batch.x[batch.nodes_mask, 0].tolist()) == list(range(24))
    assert batch.edges_mask.sum() == len(pairs)
