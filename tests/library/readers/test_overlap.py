import pytest
from threadpoolctl import threadpool_limits

from jointpls.io.readers.kinds.overlap import consume


@pytest.fixture(autouse=True, params=[1, 2])
def threads(request):
    with threadpool_limits(request.param):
        yield


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_batches_are_used_in_order_and_read_at_most_one_ahead(count):
    read, used = [], []

    def use(batch):
        assert len(read) <= batch + 2
        used.append(batch)

    consume((read.append(batch) or batch for batch in range(count)), use)
    assert used == list(range(count))


@pytest.mark.parametrize(("unusable", "error"), [(2, "use"), (3, "read")])
def test_the_earlier_fault_is_the_one_reported(unusable, error):
    def batches():
        yield from range(3)
        raise ValueError("read")

    def use(batch):
        if batch == unusable:
            raise ValueError("use")

    with pytest.raises(ValueError, match=error):
        consume(batches(), use)
