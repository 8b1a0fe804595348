"""What training learned about the columns. It travels with the model, as JSON."""

from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Task


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    task: Task
    target: str
    classes: tuple[str, ...] = ()  # with two, the second is the positive one
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        return [*self.numeric, *self.categorical]
