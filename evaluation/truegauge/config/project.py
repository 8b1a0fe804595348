"""The whole project file."""

from pydantic import Field

from truegauge.config.alarm import AlarmSettings
from truegauge.config.data import DataSettings
from truegauge.config.experiments import ExperimentSettings, TrialSettings
from truegauge.config.operations import AlertSettings, ScheduleSettings, StoreSettings
from truegauge.config.production import ProductionSettings
from truegauge.config.retrain import PromotionSettings, RetrainSettings
from truegauge.config.section import Section
from truegauge.config.selection import SearchSettings, SelectionSettings
from truegauge.config.validation import ValidationSettings


class Settings(Section):
    name: str = Field("model", pattern=r"^\w[\w. -]{0,99}$")
    data: DataSettings = DataSettings()
    validation: ValidationSettings = ValidationSettings()
    selection: SelectionSettings = SelectionSettings()
    search: SearchSettings = SearchSettings()
    production: ProductionSettings = ProductionSettings()
    alarm: AlarmSettings = AlarmSettings()
    retrain: RetrainSettings = RetrainSettings()
    promotion: PromotionSettings = PromotionSettings()
    trial: TrialSettings = TrialSettings()
    experiments: dict[str, ExperimentSettings] = Field(default_factory=dict)
    schedule: ScheduleSettings = ScheduleSettings()
    alerts: AlertSettings = AlertSettings()
    store: StoreSettings = StoreSettings()
