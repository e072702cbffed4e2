import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('workspaces', '0013_drop_moved_columns'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='DailyUsage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('day', models.DateField()),
                ('ipu_hours', models.FloatField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='Placement',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('version', models.PositiveBigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='Total',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=32)),
                ('label', models.CharField(default='', max_length=64)),
                ('value', models.FloatField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name='event',
            name='rolled_up',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='session',
            name='rolled_up',
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name='sample',
            name='session',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='samples', to='workspaces.session'),
        ),
        migrations.AlterField(
            model_name='storagetask',
            name='host',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='storage_tasks', to='workspaces.host'),
        ),
        migrations.AlterField(
            model_name='storagetask',
            name='move',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='storage_tasks', to='workspaces.move'),
        ),
        migrations.AlterField(
            model_name='storagetask',
            name='source',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='copy_tasks', to='workspaces.volume'),
        ),
        migrations.AlterField(
            model_name='storagetask',
            name='volume',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='storage_tasks', to='workspaces.volume'),
        ),
        migrations.AlterField(
            model_name='volume',
            name='image',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='volumes', to='workspaces.image'),
        ),
        migrations.AlterField(
            model_name='volume',
            name='owner',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='volumes', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AlterField(
            model_name='volume',
            name='project',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='volumes', to='workspaces.project'),
        ),
        migrations.AlterField(
            model_name='workspace',
            name='machine_type',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='workspaces', to='workspaces.machinetype'),
        ),
        migrations.AddIndex(
            model_name='event',
            index=models.Index(condition=models.Q(('rolled_up', False)), fields=['id'], name='events_to_roll_up'),
        ),
        migrations.AddIndex(
            model_name='sample',
            index=models.Index(fields=['session', 'at'], name='samples_by_session'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['user', 'ended_at'], name='sessions_by_user_and_end'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(condition=models.Q(('rolled_up', False)), fields=['ended_at'], name='sessions_to_roll_up'),
        ),
        migrations.AddIndex(
            model_name='volume',
            index=models.Index(condition=models.Q(('purged_at', None)), fields=['owner'], name='stored_by_owner'),
        ),
        migrations.AddConstraint(
            model_name='endpoint',
            constraint=models.UniqueConstraint(fields=('session', 'name'), name='one_endpoint_per_name'),
        ),
        migrations.AddConstraint(
            model_name='move',
            constraint=models.UniqueConstraint(condition=models.Q(('ended_at__isnull', True)), fields=('volume',), name='one_move_per_volume'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(condition=models.Q(('state__in', ['starting', 'running', 'stopping'])), fields=('volume',), name='one_sandbox_per_volume'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'queued')), fields=('volume', 'kind'), name='one_place_per_volume'),
        ),
        migrations.AddField(
            model_name='dailyusage',
            name='user',
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddConstraint(
            model_name='total',
            constraint=models.UniqueConstraint(fields=('name', 'label'), name='one_total_per_label'),
        ),
        migrations.AddConstraint(
            model_name='dailyusage',
            constraint=models.UniqueConstraint(fields=('day', 'user'), name='one_usage_per_day'),
        ),
    ]
