import psutil

from tests import small_study


def test_the_services_processes_do_not_load_pandas(service):
    job = service.run(**small_study.upload(service))
    assert service.file(job, "x_scores.csv")
    processes = [service.process, *psutil.Process(service.process.pid).children()]
    loaded = [each.path for process in processes for each in process.memory_maps()]
    assert any("/pyarrow/" in path for path in loaded)
    assert not any("/pandas/" in path for path in loaded)
